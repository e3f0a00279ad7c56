// A lifted function as TDSL.
#pragma once

#include <map>
#include <string>

#include "compiler/lift/lift.h"
#include "compiler/lift/program.h"
#include "compiler/tensor/names.h"

namespace tdslc::lift {

// What the functions of one file share.
struct TopLevel {
  tensor::Names names;
  std::map<std::pair<std::string, std::string>, std::string>
      constants;  // from C's name and the value to TDSL's name
  std::string declarations;
};

// Fills in the function's arguments. Its name must be taken already.
std::string print(const Program& program, Steps steps, const CFile& file, LiftedFunction& function,
                  TopLevel& top);

}  // namespace tdslc::lift
