#include "compiler/simulate/matrix.h"

namespace tdslc::simulate {

MatrixUnit::Outcome MatrixUnit::execute(const MatrixInstruction& /*instruction*/, Warp& /*warp*/) {
  block_.fail("it has a Matrix statement that the simulator does not know");
}

bool MatrixUnit::make_progress() { return false; }

void MatrixUnit::finish() {}

}  // namespace tdslc::simulate
