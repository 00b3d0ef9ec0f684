// `charm latency`, `charm rate` and `charm array` do on two PEs of Charm++ what `ranktor bench` does under those names,
// and print the same figure. Each takes the fastest way that Charm++ offers: one message object that is sent back and
// forth, TRAM's aggregation, and an array that promises not to migrate.

#include <string>

#include "NDMeshStreamer.h"

struct Item {
  unsigned long low, high;
};
PUPbytes(Item)
template <> struct is_PUPbytes<Item> : std::true_type {};

#include "charm.decl.h"

CProxy_Driver driver;

constexpr long ROUND_TRIPS = 100000, ELEMENTS = 1000, REDUCTIONS = 5000;
// Charm++ has no flow control, so the sink acknowledges each batch, and only a few are under way.
constexpr long BATCH = 16384, BATCHES = 120, UNDER_WAY = 4;

struct Token : CMessage_Token {
  long trips_left;
};

struct Mirror : CBase_Mirror {
  void reflect(Token *token) {
    if (CkMyPe() == 1 || token->trips_left-- > 0) return thisProxy[CkMyPe() ^ 1].reflect(token);
    delete token;
    driver.returned();
  }
};

struct Sink : CBase_Sink {
  long absorbed = 0;

  void absorb(const Item &) {
    if (++absorbed % BATCH == 0) driver.acknowledged();
  }
};

struct Element : CBase_Element {
  Element() = default;
  Element(CkMigrateMessage *) {}

  void visit(unsigned long) {
    const long term = 1;
    contribute(sizeof term, &term, CkReduction::sum_long, CkCallback(CkReductionTarget(Driver, summed), driver));
  }
};

struct Driver : CBase_Driver {
  std::string race;
  CProxy_Mirror mirrors;
  CProxy_Sink sinks;
  CProxy_Element elements;
  long done = 0;
  double start = 0;

  Driver(CkArgMsg *arguments) : race(arguments->argc > 1 ? arguments->argv[1] : "") {
    delete arguments;
    driver = thisProxy;
    // TRAM flushes on a timer, so the other races run without it.
    if (race == "latency") mirrors = CProxy_Mirror::ckNew();
    else if (race == "rate") sinks = CProxy_Sink::ckNew();
    else if (race == "array") elements = CProxy_Element::ckNew(CkArrayOptions(ELEMENTS).setStaticInsertion(true).setAnytimeMigration(false));
    else CkAbort("usage: charm latency|rate|array");
    CkStartQD(CkCallback(CkIndex_Driver::begin(), thisProxy));
  }

  void begin() {
    start = CkWallTimer();
    if (race == "latency") serve(ROUND_TRIPS / 10);
    if (race == "array") elements.visit(1);
    for (long batch = 0; race == "rate" && batch < UNDER_WAY; batch++) send_batch();
  }

  void report(double figure) {
    CkPrintf("%.9g\n", figure);
    CkExit();
  }

  void serve(long trips) {
    Token *token = new Token;
    token->trips_left = trips;
    start = CkWallTimer();
    mirrors[0].reflect(token);
  }

  // The first return ends the warm-up.
  void returned() {
    if (done++ == 0) serve(ROUND_TRIPS);
    else report(1e6 * (CkWallTimer() - start) / (2 * ROUND_TRIPS));
  }

  void send_batch() {
    auto sink = sinks[1];
    for (long item = 0; item < BATCH; item++) sink.absorb(Item{1, 1});
  }

  // More batches are sent than are timed, so the last timed one does not wait for TRAM's timer.
  void acknowledged() {
    if (++done < BATCHES) send_batch();
    else if (done == BATCHES) report(BATCH * BATCHES / (CkWallTimer() - start));
  }

  void summed(long total) {
    if (total != ELEMENTS) CkAbort("the sum is wrong");
    if (++done == REDUCTIONS / 10) start = CkWallTimer();
    if (done < REDUCTIONS / 10 + REDUCTIONS) elements.visit(1);
    else report(1e6 * (CkWallTimer() - start) / REDUCTIONS);
  }
};

#include "charm.def.h"
