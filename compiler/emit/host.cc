#include "compiler/emit/host.h"

#include <fmt/ranges.h>

#include <utility>

#include "compiler/emit/interface.h"
#include "compiler/emit/kernel.h"
#include "compiler/emit/matrix.h"
#include "compiler/emit/opencl_kernel.h"
#include "compiler/emit/opencl_program.h"
#include "compiler/emit/overlap.h"
#include "compiler/loops/walk.h"

namespace tdslc::emit {

using namespace loops;

namespace {

std::string site_text(const tensor::CheckSite& site) {
  const Location& location = site.origin.location;
  // Without its folder, so that the output does not depend on where the source lies.
  const std::string file =
      location.file ? location.file->path.substr(location.file->path.find_last_of('/') + 1) : "";
  return fmt::format("on axis {} of '{}', at {}:{}: {}", site.axis, site.tensor, file, location.line,
                     site.origin.text.substr(0, 300));
}

class HostWriter {
 public:
  HostWriter(Source& source, const Program& program)
      : source_(source),
        program_(program),
        is_gpu_(program.target != Target::Cpu),
        is_opencl_(program.target == Target::OpenCl) {}

  void write() {
    write_kernels();
    const Entry entry(program_, source_.names);
    scope_ = entry.scope();
    std::map<const Program*, std::string> bodies;
    for (const Program* order : orders_of(program_)) bodies[order] = body_of(*order, entry);

    Writer& out = source_.functions;
    out.line("");
    entry.define_sizes_function(out);
    out.line("");
    if (is_opencl_) {
      out.open("{} {{", entry.init_signature(""));
      out.line("return tdsl::opencl::Queue(target, {}, log).status();", opencl_program_);
      out.close();
      out.line("");
    }
    entry.open_call(out, used_);
    write_preparations(out);
    entry.write_orders(out, [&](const Program& order) { out.lines(bodies.at(&order)); });
    out.close();
  }

  void operator()(const Launch& launch) {
    const auto& [name, parameters] = kernels_.at(&launch);
    std::vector<std::string> arguments;
    for (const int buffer : parameters.buffers) arguments.push_back(pointer_to(buffer));
    for (const sym::Expr number : parameters.numbers) arguments.push_back(print(number));
    for (const Value uniform : parameters.uniforms) {
      // OpenCL copies an argument's bytes, whatever the parameter's type.
      arguments.push_back(is_opencl_
                              ? fmt::format("static_cast<{}>({})", cpp_type(uniform.type()), print(uniform))
                              : print(uniform));
    }
    if (!parameters.sites.empty()) arguments.emplace_back(is_gpu_ ? "target.fault" : "&fault");
    for (const int site : parameters.sites) arguments.push_back(sites_.at(site));
    if (is_gpu_) {
      for (const Memory& memory : launch.kernel.memories) {
        if (memory.buffer >= 0) pointer_to(memory.buffer);
      }
      const auto print_number = [&](sym::Expr number) { return print(number); };
      std::ranges::copy(matrix_arguments(launch.kernel, print_number, pointers_),
                        std::back_inserter(arguments));
      const std::string shared =
          parameters.shared_bytes == 0 ? "" : fmt::format(", {}", parameters.shared_bytes);
      const std::string kernel = is_opencl_ ? string_literal(name) : name;
      arguments.insert(arguments.begin(), {kernel, fmt::format("{{{}, {}{}}}", print(launch.tasks),
                                                               print(launch.threads), shared)});
      body_.list("queue.launch(", arguments, ");");
    } else {
      arguments.insert(arguments.end(), {"first", "last"});
      body_.open_list("tdsl::parallel_for(",
                      {print(launch.tasks), print(launch.grain), "[&](int64_t first, int64_t last"}, ") {");
      body_.list(name + "(", arguments, ");");
      body_.close("});");
    }
    if (!is_captured_) body_.line("TDSL_KERNEL_DONE({});", string_literal(name));
  }

  void operator()(const Define& define) {
    use(define.value);
    const std::string value = scope_(define.value, define.is_natural);
    body_.line("[[maybe_unused]] const int64_t {} = {};",
               scope_.bind(define.index, define.rounds_up_to_power_of_two),
               define.rounds_up_to_power_of_two ? "tdsl::power_of_two_at_least(" + value + ")" : value);
  }

  void operator()(const Choice& choice) {
    if (choice.variants.size() == 1) return write(choice.variants[0].steps);
    for (const Variant& variant : choice.variants) {
      const std::string test = condition_of(variant);
      if (&variant == &choice.variants.front()) {
        body_.open("if ({}) {{", test);
      } else {
        body_.reopen(test.empty() ? "} else {" : "} else if (" + test + ") {");
      }
      write(variant.steps);
    }
    body_.close();
  }

  void operator()(const Loop& loop) {
    if (loop.flag && program_.target == Target::Cuda) {
      source_.headers.insert("runtime/cuda/repeat.h");
      body_.open("tdsl::repeat_while(queue, {}, [&] {{", pointer_to(*loop.flag));
      const bool was_captured = std::exchange(is_captured_, true);
      write(loop.body);
      is_captured_ = was_captured;
      return body_.close("});");
    }
    if (loop.flag && is_opencl_) {
      body_.open("while (queue.read({})) {{", pointer_to(*loop.flag));
    } else if (loop.flag) {
      body_.open("while (*{}) {{", pointer_to(*loop.flag));
    } else {
      body_.open("for (int64_t {0} = {1}; {0} < {2}; ++{0}) {{", scope_.bind(loop.range.index),
                 print(loop.range.begin), print(loop.range.end));
    }
    write(loop.body);
    body_.close();
  }

  void operator()(const plan::Swap& swap) {
    body_.line("tdsl::exchange({}, {});", pointer_to(swap.first), pointer_to(swap.second));
  }

 private:
  void write(const Steps& steps) {
    for (const Step& step : steps) std::visit(*this, step);
  }

  // From the pointers into scratch to the return.
  std::string body_of(const Program& order, const Entry& entry) {
    const Scope outer = scope_;
    order_ = &order;
    name_buffers(entry);
    write(order.steps);
    Writer out;
    for (const int number : std::exchange(used_scratch_, {})) {
      const Buffer& buffer = order.buffers[number];
      out.line("[[maybe_unused]] auto {} = tdsl::in_scratch<{}>(scratch.data(), {});", pointers_[number],
               cpp_type(buffer.type), print(buffer.scratch_offset));
      has_scratch_ = true;
    }
    if (order.target == Target::Cuda)
      out.line("tdsl::Queue queue(target.stream{});",
               overlaps_launches(order) ? ", tdsl::Launches::kOverlap" : "");
    out.line("");
    if (!body_.text().empty()) out.lines(std::exchange(body_, {}).text());
    out.line("return {};", is_gpu_ ? "queue.status()" : has_checks_ ? "fault.status()" : "{}");
    scope_ = outer;
    return out.text();
  }

  void write_kernels() {
    OpenClProgram opencl;
    for (const Program* order : orders_of(program_)) write_kernels(*order, opencl);
    if (!is_opencl_) return;
    opencl_program_ = source_.names.fresh("kProgram");
    opencl.define(source_.kernels, opencl_program_, program_.plan.function.name);
  }

  // A kernel that several orders have is compiled once.
  void add_kernel(const Program& order, const Launch& launch, OpenClProgram& opencl) {
    auto& [name, parameters] = kernels_[&launch];
    Writer code;
    if (!program_.other_orders.empty()) {
      parameters =
          (is_opencl_ ? write_opencl_kernel : write_kernel)(code, order, launch.kernel, launch.kernel.name);
      name = name_of_code_[code.text()];
      if (!name.empty()) return;
    }
    // The ending keeps a name such as add_sat apart from OpenCL's own functions.
    name = name_of_code_[code.text()] =
        source_.names.fresh(launch.kernel.name + (is_opencl_ ? "_kernel" : ""));
    if (!is_opencl_) source_.kernels.line("");
    parameters = is_opencl_ ? opencl.add_kernel(order, launch.kernel, name)
                            : write_kernel(source_.kernels, order, launch.kernel, name);
  }

  void write_kernels(const Program& order, OpenClProgram& opencl) {
    for_each_launch(order.steps, [&](const Launch& launch) {
      add_kernel(order, launch, opencl);
      add_matrix_headers(launch.kernel, source_.headers);
      for (const int site : kernels_[&launch].second.sites) {
        has_checks_ = true;
        if (sites_.contains(site)) continue;
        sites_[site] = source_.names.fresh("kSite");
        source_.kernels.line("constexpr char {}[] = {};", sites_[site],
                             string_literal(site_text(program_.plan.function.sites[site])));
      }
    });
  }

  void name_buffers(const Entry& entry) {
    views_.clear();
    pointers_.clear();
    for (const Buffer& buffer : order_->buffers) {
      if (buffer.kind == Buffer::Kind::Scratch) {
        views_.emplace_back();
        pointers_.push_back(scope_.names().fresh(buffer.name));
        continue;
      }
      views_.push_back(entry.argument_of(buffer));
      pointers_.push_back(views_.back() + ".data()");
      for (size_t axis = 0; axis < buffer.strides.size(); ++axis)
        scope_.bind(buffer.strides[axis], fmt::format("{}.stride({})", views_.back(), axis));
    }
  }

  void write_preparations(Writer& out) const {
    if (has_checks_ && is_opencl_) {
      out.line("if (auto status = tdsl::opencl::check_fault(target, {}); !status.ok()) return status;",
               string_literal(program_.plan.function.name));
    } else if (has_checks_) {
      out.lines(is_gpu_ ? "if (target.fault == nullptr) return tdsl::needs_fault(" +
                              string_literal(program_.plan.function.name) + ");"
                        : "tdsl::Fault fault;");
    }
    if (is_opencl_) {
      out.line("tdsl::opencl::Queue queue(target, {});", opencl_program_);
      out.line("if (!queue.ok()) return queue.status();");
    }
    if (has_scratch_) {
      out.line("tdsl::{}Scratch scratch;", is_opencl_ ? "OpenCl" : is_gpu_ ? "Cuda" : "Cpu");
      out.line(
          "if (auto status = scratch.acquire(target, sizes.scratch_bytes); !status.ok()) return status;");
    }
  }

  std::string condition_of(const Variant& variant) {
    std::vector<std::string> tests;
    for (const Value condition : variant.conditions) {
      tests.push_back(condition.op() == tensor::Op::Or || condition.op() == tensor::Op::Select
                          ? "(" + print(condition) + ")"
                          : print(condition));
    }
    for (const int buffer : variant.contiguous) tests.push_back(views_[buffer] + ".is_contiguous()");
    for (const int buffer : variant.aligned) tests.push_back("tdsl::is_aligned(" + pointers_[buffer] + ")");
    if (variant.compute_capability != 0)
      tests.push_back(fmt::format("tdsl::has_instruction_set({})", variant.compute_capability));
    std::string text;
    for (size_t line_start = 0; const std::string& test : tests) {
      const bool wraps = text.size() - line_start + test.size() > 90;
      text += text.empty() ? "" : wraps ? " &&\n    " : " && ";
      if (wraps) line_start = text.size();
      text += test;
    }
    return text;
  }

  const std::string& pointer_to(int buffer) {
    if (order_->buffers[buffer].kind == Buffer::Kind::Scratch) used_scratch_.insert(buffer);
    return pointers_[buffer];
  }

  void use(sym::Expr expr) { used_.insert(expr.variables().begin(), expr.variables().end()); }

  std::string print(sym::Expr expr) {
    use(expr);
    return scope_(expr);
  }

  std::string print(Value value) {
    add_variables(value, used_);
    return value.as_index() ? scope_(value.index()) : scope_(value);
  }

  Source& source_;
  const Program& program_;
  const Program* order_ = nullptr;  // whose steps are being written
  bool is_gpu_, is_opencl_;
  std::string opencl_program_;  // its constant's name
  Scope scope_;
  Writer body_;
  std::map<const Launch*, std::pair<std::string, KernelParameters>> kernels_;
  std::map<std::string, std::string> name_of_code_;
  std::map<int, std::string> sites_;
  std::vector<std::string> views_, pointers_;  // by buffer
  std::set<sym::Expr> used_;
  std::set<int> used_scratch_;
  bool has_checks_ = false;
  bool has_scratch_ = false;
  bool is_captured_ = false;
};

}  // namespace

void for_each_launch(const Steps& steps, const std::function<void(const Launch&)>& visit) {
  for (const Step& step : steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) visit(*launch);
    if (const auto* loop = std::get_if<Loop>(&step)) for_each_launch(loop->body, visit);
    if (const auto* choice = std::get_if<Choice>(&step)) {
      for (const Variant& variant : choice->variants) for_each_launch(variant.steps, visit);
    }
  }
}

void for_each_launch(const Program& program, const std::function<void(const Launch&)>& visit) {
  for (const Program* order : orders_of(program)) for_each_launch(order->steps, visit);
}

bool can_fault(const Program& program) {
  bool found = false;
  for_each_launch(program, [&](const Launch& launch) {
    for_each_statement(launch.kernel.body, [&](const Statement& statement, const Parts&) {
      found = found || std::holds_alternative<Check>(statement);
    });
  });
  return found;
}

void write_export(Source& source, const Program& program) { HostWriter(source, program).write(); }

}  // namespace tdslc::emit
