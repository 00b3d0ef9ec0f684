// Reads triples of doubles: the number of a function, and its two arguments. For each, writes the function's value in
// long double, which has at least 11 more bits, as a double and the rest in units of that double's last place.

#include <float.h>
#include <math.h>
#include <stdio.h>

_Static_assert(LDBL_MANT_DIG >= 64, "long double is no more precise than double");

int main(void)
{
    long double (*const of_one[])(long double) = {expl, logl, sinl, cosl, tanl, tanhl};
    long double (*const of_two[])(long double, long double) = {powl, atan2l};
    for (double call[3]; fread(call, sizeof call, 1, stdin) == 1;) {
        const int number = call[0];
        const long double value = number < 6 ? of_one[number](call[1]) : of_two[number - 6](call[1], call[2]);
        const double nearest = value, unit = fabs(nearest) < DBL_MIN ? DBL_TRUE_MIN : ldexp(DBL_EPSILON, ilogb(nearest));
        const double answer[] = {nearest, (value - nearest) / unit};
        fwrite(answer, sizeof answer, 1, stdout);
    }
}
