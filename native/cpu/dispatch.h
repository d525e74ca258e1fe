// Which instruction sets this processor can run.
#pragma once

#include <string>
#include <vector>

#include "cpu/operations.h"

namespace mezzotint {

struct InstructionSet {
  std::string name;
  const Kernels* kernels;
};

// From the plainest to the fastest.
std::vector<InstructionSet> usable_instruction_sets();

}  // namespace mezzotint
