//! The elementary functions, against the C library's in `long double`, and random numbers.

use std::f64::consts::FRAC_PI_2;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};

use ranktor::Float;
use ranktor::prelude::*;

use crate::common::dice::Dice;
use crate::common::process::{finish, limited};
use crate::with_each_simd;

const NAMES: [&str; 8] = ["exp", "ln", "sin", "cos", "tan", "tanh", "powf", "atan2"];

struct Functions<T>([Buffer<T>; 2], [Buffer<T>; 8]);

impl<T: Float> Kernel<1> for Functions<T> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        let [x, y] = c.get(&self.0, [0]);
        c.set(&self.1, [x.exp(), x.ln(), x.sin(), x.cos(), x.tan(), x.tanh(), x.powf(y), x.atan2(y)]);
    }
}

async fn evaluate<T: Float>(world: &World, arguments: &[[T; 2]]) -> Result<Vec<Vec<T>>, BoxError> {
    let device = Device::local(world);
    let inputs = [(); 2].map(|()| device.alloc(arguments.len()));
    let outputs = [(); 8].map(|()| device.alloc(arguments.len()));
    (0..2).for_each(|side| drop(inputs[side].write(0, Vec::from_iter(arguments.iter().map(|pair| pair[side])))));
    device.launch(Functions(inputs, outputs.clone())).enqueue();
    let mut results = Vec::new();
    for output in outputs {
        results.push(output.read(..).await?.to_vec());
    }
    Ok(results)
}

/// The arguments are made with exact operations alone, so they are the same on every machine.
fn arguments() -> Vec<[f64; 2]> {
    let dice = &mut Dice::new(1);
    let tiny = [0.0, 5e-324, 1e-310, f64::MIN_POSITIVE, 1e-200, 1e-20];
    let large = [709.78, 709.79, 745.0, 746.0, 1e22, 9007199254740991.0, 1e300, f64::MAX, f64::INFINITY, f64::NAN];
    let special = tiny.into_iter().chain([0.5, 1.0, 2.0, 3.0, FRAC_PI_2, 19.0]).chain(large).flat_map(|x| [x, -x]);
    let mut all = Vec::from_iter(special.clone().flat_map(|x| special.clone().map(move |y| [x, y])));
    // No other float is so near to a multiple of a right angle.
    all.push([f64::from_bits(0x7506_ac5b_262c_a1ff), 1.0]);
    let mut number = |lowest: i64, highest: i64| {
        let exponent = (1023 + lowest) as u64 + dice.below((highest - lowest + 1) as usize) as u64;
        let fraction = (dice.below(1 << 26) << 26 | dice.below(1 << 26)) as u64;
        f64::from_bits(u64::from(dice.below(4) == 0) << 63 | exponent << 52 | fraction)
    };
    for count in 0..std::env::var("RANKTOR_TEST_ARGUMENTS").map_or(3000, |count| count.parse().unwrap()) {
        let near_one = 1.0 + number(-40, -2);
        all.extend([
            [number(-1023, 1023), number(-1023, 1023)],
            [number(-3, 3), number(-3, 3)],
            [number(-10, 9), number(-1, 6).round()],
            [near_one, number(7, 9) / (near_one - 1.0)],
            [number(-1, 0), number(8, 10)],
            [number(20, 60), number(20, 60)],
            [f64::from(count) * 7919.0 * FRAC_PI_2, number(-2, 4)],
        ]);
    }
    all
}

/// Returns for each function and pair of arguments the nearest float, and its error in units of the last place.
fn reference(arguments: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let folder = tempfile::tempdir().unwrap();
    let [program, input, output] = ["reference", "input", "output"].map(|name| folder.path().join(name));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vectors/reference.c");
    let built = finish(limited("cc").args([source, "-lm", "-o"]).arg(&program));
    assert_eq!(built.status, 0, "{built}");
    let calls = (0..8).flat_map(|function| arguments.iter().map(move |&[x, y]| [f64::from(function), x, y]));
    std::fs::write(&input, bytemuck::cast_slice(&Vec::from_iter(calls))).unwrap();
    let status = limited(&program).stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap()).status();
    assert!(status.unwrap().success());
    let answers: Vec<[f64; 2]> = bytemuck::pod_collect_to_vec(&std::fs::read(output).unwrap());
    assert_eq!(answers.len(), 8 * arguments.len());
    answers
}

/// The distance between the floats of the magnitude of `x`, in a type with this epsilon and this smallest normal float.
fn last_place(x: f64, [epsilon, smallest]: [f64; 2]) -> f64 {
    f64::from_bits(x.abs().max(smallest).to_bits() & f64::INFINITY.to_bits()) * epsilon
}

fn assert_near(arguments: &[[f64; 2]], results: &[Vec<f64>], is_single: bool) {
    let form =
        if is_single { [f32::EPSILON, f32::MIN_POSITIVE].map(f64::from) } else { [f64::EPSILON, f64::MIN_POSITIVE] };
    for ((name, results), answers) in NAMES.iter().zip(results).zip(reference(arguments).chunks(arguments.len())) {
        let mut largest = 0.0_f64;
        for ((&got, &[nearest, rest]), arguments) in results.iter().zip(answers).zip(arguments) {
            let rounded = if is_single { f64::from(nearest as f32) } else { nearest };
            if !rounded.is_finite() || nearest == 0.0 && rest == 0.0 {
                assert_eq!(format!("{got:?}"), format!("{rounded:?}"), "{name} of {arguments:?}");
                continue;
            }
            let error = ((got - nearest) / last_place(nearest, form) - if is_single { 0.0 } else { rest }).abs();
            assert!(error < 2.0, "{name} of {arguments:?} is {got:?} for {nearest:?}, which is {error} units off");
            largest = largest.max(error);
        }
        println!("{name} is within {largest:.2} units in the last place");
    }
}

fn digest(results: &[Vec<f64>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    results.concat().iter().for_each(|x| (!x.is_nan()).then(|| x.to_bits()).hash(&mut hasher));
    hasher.finish()
}

#[test]
fn functions_are_within_two_units_and_have_the_same_bits_everywhere() {
    let all = with_each_simd(1, async |world| evaluate(&world, &arguments()).await);
    assert_near(&arguments(), &all[0], false);
    let on_host = Runtime::builder().ranks(1).device(ranktor::DeviceKind::Host);
    let on_host =
        crate::common::in_time(move || on_host.run(async |world| evaluate(&world, &arguments()).await)).unwrap();
    assert!(all.iter().all(|results| digest(results) == digest(&on_host[0])));
}

#[test]
fn functions_of_f32_are_within_two_units_too() {
    let singles = || Vec::from_iter(arguments().into_iter().take(8000).map(|pair| pair.map(|x| x as f32)));
    let doubles = Vec::from_iter(singles().into_iter().map(|pair| pair.map(f64::from)));
    for results in with_each_simd(1, async move |world| evaluate(&world, &singles()).await) {
        assert_near(
            &doubles,
            &Vec::from_iter(results.into_iter().map(|it| it.into_iter().map(f64::from).collect())),
            true,
        );
    }
}

struct Noise([Field<f64, 3>; 3], [RandomStream; 2]);

impl Kernel<3> for Noise {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        c.set(&self.0, [c.random(&self.1[0]), c.random(&self.1[1]), c.random_normal(&self.1[1])]);
    }
}

/// Returns exact sums that depend on every number drawn.
async fn draw(world: World) -> Result<Vec<f64>, BoxError> {
    const CELLS: f64 = 30.0 * 29.0 * 31.0;
    let grid = Grid::builder("box", [30, 29, 31]).build(&world)?;
    let noise = Noise(grid.field("u").build_array()?, [0, 1].map(RandomStream::new));
    let [u, v, normal] = &noise.0;
    let earlier = grid.field("earlier").build()?;
    grid.apply(&noise).await?;
    if world.rank() == 0 {
        // Threefry's published answer for a key and a counter of zeros begins with these bits.
        assert_eq!((u.owned().await?[[0, 0, 0]] * (1_u64 << 52) as f64) as u64, 0xf167_b032_c3b4_80bd >> 12);
    }
    earlier.copy_from(u).await?;
    grid.apply(&noise).first_step(1).await?;
    assert!(u.min().await? > 0.0 && u.max().await? < 1.0);
    let moments = [
        (u.sum().await?, 0.5),
        (u.dot(u).await?, 1.0 / 3.0),
        (u.dot(v).await?, 0.25),
        (u.dot(&earlier).await?, 0.25),
        (normal.sum().await? / 4.0, 0.0),
        (normal.dot(normal).await? / 4.0, 0.25),
    ];
    assert!(moments.iter().all(|(sum, mean)| (sum / CELLS - mean).abs() < 0.007), "{moments:?}");
    Ok(moments.map(|(sum, _)| sum).into())
}

#[test]
fn random_numbers_have_the_right_moments_and_are_the_same_on_any_ranks() {
    let all = [with_each_simd(1, draw), with_each_simd(6, draw)].concat();
    assert!(all.iter().all(|sums| *sums == all[0]), "{all:?}");
}
