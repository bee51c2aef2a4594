#include <axfuse/axfuse.h>
#include <gmock/gmock.h>

#include <thread>

namespace {

using axfuse::Model;
using axfuse::ModelBuilder;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr DLDataType f32 = {kDLFloat, 32, 1};
constexpr DLDataType i64 = {kDLInt, 64, 1};

template <typename Element>
struct Array {
  std::vector<int64_t> shape;
  std::vector<Element> values;
  std::vector<int64_t> strides;

  DLTensor view() {
    return {values.data(),
            {kDLCPU, 0},
            static_cast<int>(shape.size()),
            std::is_same_v<Element, float> ? f32 : i64,
            shape.data(),
            strides.empty() ? nullptr : strides.data(),
            0};
  }
};

std::vector<float> values_of(const axfuse::Result& result) {
  const DLTensor& tensor = result->dl_tensor;
  const auto* data = static_cast<const float*>(tensor.data);
  return {data, data + tensor.shape[0] * tensor.strides[0]};
}

/// `relu(table[ids] @ weight)`, for any number of ids.
Model lookup_model() {
  Array<float> table{{3, 2}, {1, 2, 3, 4, 5, 6}};
  Array<float> weight{{2, 4}, {1, 0, -1, 2, 0, 1, -1, 1}};
  ModelBuilder builder({.threads = 2});
  const auto rows = builder.index_select(builder.weight(table.view()), 0, builder.argument("ids", i64, {"count"}));
  return builder.compile(
      {builder.apply("max", {builder.matmul(rows, builder.weight(weight.view())), builder.number(0, f32)})});
}

TEST(Library, RunsABuiltGraphWithItsOwnCopyOfTheWeights) {
  const Model model = lookup_model();
  EXPECT_EQ(model.parameters().at(0).name, "ids");
  EXPECT_THAT(model.parameters()[0].shape, ElementsAre(-1));
  Array<int64_t> ids{{2}, {2, 9, 0}, {2}};
  EXPECT_THAT(values_of(model.run({ids.view()}).at(0)), ElementsAre(5, 6, 0, 16, 1, 2, 0, 4));
  ids = {{0}, {}};
  EXPECT_EQ(model.run({ids.view()}).at(0)->dl_tensor.shape[0], 0);
}

TEST(Library, SavesAndLoads) {
  const std::filesystem::path path = testing::TempDir() + "axfuse-" + std::to_string(getpid()) + ".axf";
  lookup_model().save(path);
  const Model loaded = Model::load(path);
  std::filesystem::remove(path);
  Array<int64_t> ids{{1}, {1}};
  EXPECT_THAT(values_of(loaded.run({ids.view()}).at(0)), ElementsAre(3, 4, 0, 10));
  EXPECT_THAT([&] { std::ignore = Model::load(path); }, ThrowsMessage<axfuse::Error>(HasSubstr(path.string())));
}

TEST(Library, NamesWhatIsWrongWithACall) {
  const Model model = lookup_model();
  const auto refuses = [&](const std::vector<DLTensor>& arguments, const char* complaint) {
    EXPECT_THAT([&] { std::ignore = model.run(arguments); }, ThrowsMessage<axfuse::Error>(HasSubstr(complaint)));
  };
  refuses({}, "takes 1 arguments and got 0");
  refuses({Array<float>{{1}, {0}}.view()}, "input ids has type float32, but must have int64");
  refuses({Array<int64_t>{{1, 1}, {0}}.view()}, "must have 1 axes");
  refuses({Array<int64_t>{{1}, {3}}.view()}, "index 3 is out of bounds for dimension 0 with size 3");
  refuses({Array<int64_t>{{2}, {0, 0}, {-1}}.view()}, "negative");
  refuses({DLTensor{nullptr, {kDLCUDA, 0}, 0, i64, nullptr, nullptr, 0}}, "not in CPU memory");
}

TEST(Library, NamesWhatIsWrongWithAGraph) {
  ModelBuilder builder;
  const auto x = builder.argument("x", f32, {2, 3});
  const auto complains = [](const char* complaint) { return ThrowsMessage<axfuse::Error>(HasSubstr(complaint)); };
  EXPECT_THAT([&] { builder.matmul(x, x); }, complains("matmul: the inner sizes differ"));
  EXPECT_THAT([&] { builder.apply("gelu", {x}); }, complains("there is no primitive gelu"));
  EXPECT_THAT([&] { builder.reshape(x, {7}); }, complains("sizes 6 and 7 differ"));
  EXPECT_THAT([&] { builder.reduce("add", x, {2}); }, complains("no such axis"));
  EXPECT_THAT([&] { builder.permute(x, {0, 0}); }, complains("named once"));
}

TEST(Library, ServesSeveralThreadsAtOnce) {
  ModelBuilder builder;
  const auto x = builder.argument("x", f32, {"rows", 64});
  const auto spread = builder.concat({x, builder.permute(builder.permute(x, {1, 0}), {1, 0})}, -1);
  const auto sums = builder.index_add(x, 0, builder.argument("into", i64, {"rows"}), x);
  const Model model = builder.compile({builder.reduce("add", spread, {1}), builder.cast(sums, f32)});
  std::vector<std::jthread> threads;
  for (const int64_t rows : {1, 5000, 20'000}) {
    threads.emplace_back([&, rows] {
      Array<float> ones{{rows, 64}, std::vector<float>(rows * 64, 1)};
      Array<int64_t> zeros{{rows}, std::vector<int64_t>(rows)};
      const auto results = model.run({ones.view(), zeros.view()});
      EXPECT_THAT(values_of(results.at(0)), testing::Each(128));
      EXPECT_EQ(values_of(results.at(1)).front(), static_cast<float>(rows + 1));
    });
  }
}

}  // namespace
