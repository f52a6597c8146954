// What a worker makes of requests that no quern would send.
#include "backends/remote/session.h"

#include <deque>

#include "ir/builder.h"
#include "ir/serialise.h"
#include "runtime/registry.h"
#include "support/helpers.h"

namespace quern::remote {
namespace {

using testing::HasSubstr;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// A client loads a table whose row r is all r, and gathers rows from it.
class Worked : public testing::Test {
 protected:
  static constexpr int64_t rows = 64, columns = 32;
  enum Step : uint8_t { open, compile, reserve, load, instantiate, run, free_instance, free_program };

  Worked() {
    ir::Builder builder;
    const ir::Value picks = builder.add(ir::Input{"picks", ir::Kind::indices, {builder.symbol("count")}});
    const ir::Value table = builder.add(ir::Weight{"table", &format::f32, ir::Kind::weight, {rows, columns}});
    const ir::Value picked = gather(table, picks);
    twice = bytes_of(serialise(builder.finish({picked, picked})));
    std::vector<float> values;
    for (int row = 0; row < rows; ++row) values.insert(values.end(), columns, static_cast<float>(row));

    script[open].mutable_open()->set_version(protocol_version);
    script[compile].mutable_compile()->set_bytes(bytes_of(serialise(builder.finish({picked}))));
    script[compile].mutable_compile()->set_switched_off(std::string(device.kernels().size(), '\0'));
    script[reserve].set_reserve_weights(1);
    Request::Load& piece = *script[load].mutable_load();
    piece.set_program(1), piece.set_row_count(rows), piece.set_rows(bytes_of(values));
    piece.set_sha256(sha256(piece.rows()));
    script[instantiate].mutable_instantiate()->set_program(1);
    script[instantiate].mutable_instantiate()->add_bounds(2);
    Request::Run& step = *script[run].mutable_run();
    step.set_instance(2), step.add_sizes(1), step.add_wanted(true), step.add_inputs(bytes_of<int32_t>({7}));
    script[free_instance].set_free_instance(2);
    script[free_program].set_free_program(1);
  }

  void play(Session& session, int first, int end) {
    for (int step = first; step < end; ++step) ASSERT_EQ(session.answer(script[step]).error(), "") << step;
  }

  // The error for a changed step. The session then takes the right one, and the rest.
  template <class Change>
  std::string refusal(Step step, const Change& change) {
    Session session(worker);
    play(session, 0, step);
    Request request = script[step];
    change(request);
    const Reply reply = session.answer(request);
    EXPECT_NE(reply.status(), 0);
    play(session, step, std::ssize(script));
    return reply.error();
  }

  TemporaryFolder folder;
  std::string cache = to_utf8(folder.path());
  Device device = Registry({.backend_path = {plugins()}}, {}).open_device("cpu");
  OfferedDevice offered = {device.plugin().table, device.handle(), {"cpu", "", ""}};
  WorkerSettings settings = {&offered, 1, 1, 1 << 20, cache.c_str(), 1 << 20};
  Worker worker{settings};
  std::array<Request, 8> script;
  std::string twice;
};

TEST_F(Worked, AnInstanceOutlivesItsProgramsHandle) {
  Session session(worker);
  play(session, 0, run);
  play(session, free_program, free_program + 1);
  EXPECT_EQ(session.answer(script[run]).outputs(0), bytes_of(std::vector<float>(columns, 7)));
}

TEST_F(Worked, EachBrokenRuleIsNamed) {
  const auto expect = [&](Step step, const char* words, const std::function<void(Request&)>& change) {
    EXPECT_THAT(refusal(step, change), HasSubstr(words));
  };
  expect(open, "matching builds", [](Request& r) { r.mutable_open()->set_version(0); });
  expect(open, "0 to 0", [](Request& r) { r.mutable_open()->set_device(1); });
  expect(open, "before all else", [](Request& r) { r.set_free_memory(true); });
  expect(compile, "does not know", [](Request& r) { r.Clear(); });
  expect(compile, "graph", [](Request& r) { r.mutable_compile()->mutable_bytes()->resize(30); });
  expect(compile, "one switch", [](Request& r) { r.mutable_compile()->clear_switched_off(); });
  expect(compile, "outputs differ", [&](Request& r) { r.mutable_compile()->set_bytes(twice); });
  expect(reserve, "no such handle", [](Request& r) { r.set_reserve_weights(2); });
  expect(load, "is reserved", [](Request& r) { r.mutable_load()->set_weight(1); });
  expect(load, "lie in their weight", [](Request& r) { r.mutable_load()->set_first_row(INT64_MAX); });
  expect(load, "format's size", [](Request& r) { r.mutable_load()->mutable_rows()->pop_back(); });
  expect(load, "match their checksum", [](Request& r) { r.mutable_load()->mutable_rows()->back() ^= 1; });
  expect(load, "follows all", [&](Request& r) { r = script[instantiate]; });
  expect(instantiate, "loaded once", [&](Request& r) { r = script[load]; });
  expect(instantiate, "symbols", [](Request& r) { r.mutable_instantiate()->clear_bounds(); });
  expect(instantiate, "a lender",
         [](Request& r) { r.mutable_instantiate()->set_flags(QUERN_INSTANCE_BORROWS); });
  expect(instantiate, "--client-memory", [](Request& r) { r.mutable_instantiate()->set_bounds(0, 1 << 16); });
  expect(run, "no such handle", [](Request& r) { r.mutable_run()->set_instance(1); });
  expect(run, "takes 0 to 2", [](Request& r) { r.mutable_run()->set_sizes(0, 3); });
  expect(run, "shape's size", [](Request& r) { r.mutable_run()->set_sizes(0, 2); });
  expect(run, "not below 64", [](Request& r) { r.mutable_run()->set_inputs(0, bytes_of<int32_t>({64})); });
  expect(run, "each size", [](Request& r) { r.mutable_run()->clear_wanted(); });
}

TEST_F(Worked, HandlesAndMemoryBelongToOneConnection) {
  Request free_memory;
  free_memory.set_free_memory(true);
  Session first(worker), second(worker);
  play(first, 0, run);
  play(second, 0, compile);
  EXPECT_THAT(second.answer(script[run]).error(), HasSubstr("no such handle"));
  EXPECT_EQ(second.answer(free_memory).free_bytes(), 1 << 20);
  EXPECT_LT(first.answer(free_memory).free_bytes(), (1 << 20) - 4 * rows * columns);
  play(first, run, std::ssize(script));
  EXPECT_EQ(first.answer(free_memory).free_bytes(), 1 << 20);
}

TEST_F(Worked, ClientsAreCounted) {
  std::deque<Session> sessions;
  for (int count = 0; count < Worker::most_clients; ++count) play(sessions.emplace_back(worker), 0, compile);
  EXPECT_THAT(Session(worker).answer(script[open]).error(), HasSubstr("64 clients"));
  sessions.pop_back();
  play(sessions.emplace_back(worker), 0, compile);
}

TEST_F(Worked, DamagedRequestsLeaveTheWorkerWhole) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): it must repeat
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    Session session(worker);
    const size_t damaged = 1 + random() % run;
    for (size_t step = 0; step < script.size(); ++step) {
      Request request = script[step];
      request.has_load() ? request.mutable_load()->clear_sha256() : void();
      std::string bytes = request.SerializeAsString();
      if (step == damaged)
        bytes[random() % std::min<size_t>(bytes.size(), 400)] = static_cast<char>(random());
      refused += request.ParseFromString(bytes) && session.answer(request).status() != 0 ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 500);
  Session session(worker);
  play(session, 0, std::ssize(script));
}

TEST(WeightCache, KeepsTheLatestAndBelievesNoDamage) {
  const TemporaryFolder folder;
  const auto holds = [](WeightCache& cache, const char* text) { return cache.find(sha256(text), 3) == text; };
  WeightCache cache(folder.path(), 6);
  const auto start = WeightCache::Clock::now();
  for (const char* text : {"abc", "def"}) cache.keep(sha256(text), text, start);
  EXPECT_FALSE(cache.keep(sha256("ghi"), "ghi", start));
  const auto next_load = WeightCache::Clock::now();
  EXPECT_TRUE(holds(cache, "abc"));
  cache.keep(sha256("ghi"), "ghi", next_load);
  EXPECT_FALSE(holds(cache, "def"));

  WeightCache later(folder.path(), 6);
  EXPECT_TRUE(holds(later, "abc") && holds(later, "ghi"));
  // The format: FIPS 180's digest of "abc".
  folder.write("worker-weights-1/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", "abd");
  EXPECT_EQ(later.find(sha256("abc"), 3), std::nullopt);
  remove_all(folder.path() / "worker-weights-1");
  later.keep(sha256("abc"), "abc", WeightCache::Clock::now());
  EXPECT_TRUE(holds(later, "abc"));
}

}  // namespace
}  // namespace quern::remote
