// Embeds one sentence's token ids with a MiniLM that examples/export_minilm.py has saved:
//   embed minilm.axf 101 7592 2088 102

#include <axfuse/axfuse.h>

#include <array>
#include <cstdio>

int main(int count, char** words) try {
  if (count < 3) throw std::invalid_argument("usage: embed MODEL TOKEN_ID...");
  std::vector<int64_t> ids;
  for (int k = 2; k < count; ++k) ids.push_back(std::stoll(words[k]));

  const axfuse::Model model = axfuse::Model::load(words[1]);
  std::array<int64_t, 2> shape = {1, count - 2};
  const auto results = model.run({DLTensor{ids.data(), {kDLCPU, 0}, 2, {kDLInt, 64, 1}, shape.data(), nullptr, 0}});

  const DLTensor& embedding = results[0]->dl_tensor;
  for (int64_t k = 0; k < embedding.shape[1]; ++k)
    std::printf("%.8g\n", static_cast<const float*>(embedding.data)[k * embedding.strides[1]]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
