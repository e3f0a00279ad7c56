// How a call reports a fault.
#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>

namespace tdsl {

// Holds its message in place, so that reporting a fault allocates nothing.
class [[nodiscard]] Status {
 public:
  enum Code : uint8_t {
    kOk,
    kInvalidArgument,  // an entry check failed, and nothing was written
    kOutOfRange,       // a subscript that depends on data; the results are unspecified
    kOutOfMemory,      // too little scratch was given, or none could be had
    kDeviceError,      // CUDA or OpenCL refused a call
  };

  Status() { message_[0] = '\0'; }

  __attribute__((cold, noinline, format(printf, 2, 3))) static Status error(Code code, const char* format,
                                                                            ...) {
    Status status;
    status.code_ = code;
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(status.message_, sizeof status.message_, format, arguments);
    va_end(arguments);
    return status;
  }

  bool ok() const { return code_ == kOk; }
  Code code() const { return code_; }
  const char* message() const { return message_; }

 private:
  Code code_ = kOk;
  char message_[511];
};

// The first subscript that was out of range. All zero bytes say that there was none.
struct Fault {
  int32_t happened = 0;
  int32_t is_unsigned = 0;
  int64_t subscript = 0;
  int64_t extent = 0;
  const char* site = nullptr;  // static text in host memory

  Status status() const {
    if (happened == 0) return {};
    const bool is_negative = is_unsigned == 0 && subscript < 0;
    const auto bits = static_cast<unsigned long long>(subscript);
    return Status::error(Status::kOutOfRange, "subscript %s%llu is out of range 0..%lld %s",
                         is_negative ? "-" : "", is_negative ? 0 - bits : bits,
                         static_cast<long long>(extent), site);
  }
};

}  // namespace tdsl
