// Runs an exported TorchScript policy with no Python. It suits a policy whose observation is one
// vector: each line of standard input is an observation, and each line of output is its action.

#include <torch/script.h>

#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

torch::Tensor batch_of_one(const std::string& line) {
  std::istringstream words(line);
  std::vector<float> values;
  for (float value; words >> value;) values.push_back(value);
  if (!words.eof()) throw std::invalid_argument("not a list of numbers: " + line);
  return torch::tensor(values).unsqueeze(0);
}

void write_line(const torch::Tensor& action) {
  const torch::Tensor values = action.flatten().to(torch::kDouble);
  for (int64_t i = 0; i < values.size(0); ++i) {
    std::cout << (i ? " " : "") << std::setprecision(9) << values[i].item<double>();
  }
  std::cout << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: act POLICY.pt < observations.txt\n";
    return 2;
  }
  try {
    const c10::InferenceMode no_gradients;
    torch::jit::Module policy = torch::jit::load(argv[1]);
    std::cerr << policy.attr("description").toStringRef() << "\n";
    for (std::string line; std::getline(std::cin, line);) {
      if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
      write_line(policy.forward({batch_of_one(line)}).toTensor());
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
