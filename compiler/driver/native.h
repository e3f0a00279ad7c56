// An export, compiled and loaded into this process.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/driver/device.h"
#include "compiler/driver/elements.h"
#include "compiler/driver/harness/harness.h"
#include "compiler/driver/layout.h"
#include "compiler/driver/toolchain.h"
#include "compiler/loops/program.h"
#include "compiler/tensor/function.h"

namespace tdslc::driver {

class NativeProgram {
 public:
  // `function` is what `program` was lowered from. A traced build reports each kernel's end.
  NativeProgram(const tensor::Function& function, const loops::Program& program, bool is_traced = false);

  // One build for programs of one target, which have different names and import no C++.
  static std::vector<NativeProgram> together(const std::vector<loops::Program>& programs);

  Device& device() const { return device_; }

 private:
  friend class NativeCall;

  NativeProgram(const tensor::Function& function, Device& device, const SharedObject& object);

  tensor::Function function_;
  Device& device_;
  harness::SizesFunction* sizes_;
  harness::CallFunction* call_;
};

// Arguments, results and scratch in the target's memory. A fault that the call reports is a UserError.
class NativeCall {
 public:
  // Tensors are contiguous, but for those that have a layout.
  NativeCall(const NativeProgram& program, const Arrays& arguments, Layouts layouts = {});
  NativeCall(const NativeCall&) = delete;

  // Gives the inouts these values again.
  void restore(const Arrays& arguments);
  // Queues the calls, back to back.
  void run(int64_t times = 1);
  void run_traced(std::function<void(const char* kernel)> kernel_done);
  // Waits for them, and reports a fault that the device recorded.
  void finish();
  size_t scratch_bytes() const { return call_.scratch.bytes; }
  // The results and the inouts.
  Arrays outputs();
  Arrays outputs_despite_faults();

 private:
  void* allocate(size_t bytes, std::byte filling);
  void place(const std::string& name, const tensor::Tensor& tensor, harness::Argument& argument);
  void upload(const std::string& name, const Array& array, const harness::Argument& argument);
  void check(const tdsl::Status& status) const;

  const NativeProgram& program_;
  Device& device_;
  Layouts layouts_;
  std::vector<Memory> memory_;
  std::vector<harness::Argument> arguments_;
  harness::Call call_;
};

}  // namespace tdslc::driver
