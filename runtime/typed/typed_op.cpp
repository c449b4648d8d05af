#include "kjit/typed_op.hpp"

#include <algorithm>
#include <bit>

#include "base/insert_only_table.hpp"
#include "spec/tunables.hpp"
#include "typed/packing.hpp"

namespace kjit {
namespace typed {

/// A TypedOp's state.
class Caller {
 public:
  Caller(Runtime& runtime, const Template& kernel, const OpDeclaration& declaration)
      : runtime_(&runtime),
        template_(&kernel),
        form_(read_form(kernel.declaration(), declaration)),
        is_tunable_(is_tunable(kernel.declaration())) {
    if (!form_.fields.empty() && form_.fields != kernel.declaration().fields) {
      Declaration copy = kernel.declaration();
      copy.fields = form_.fields;
      template_ = &runtime.add(std::move(copy));
      form_.declaration = &template_->declaration();
    }
  }

  const Form& form() const { return form_; }
  const Template& kernel_template() const { return *template_; }

  void call(Frame& frame, Stream stream) const {
    const Spec spec = template_->bind_encoded(frame.params());
    if (!is_tunable_) return launch(frame, runtime_->kernel(spec, frame.device()).entry(entry(frame)), stream);
    std::array<std::int64_t, Template::kMaxTunedBy> sizes{};
    launch(frame, runtime_->tuned(spec, tuning_sizes(frame, sizes), entry(frame), frame.device()), stream);
  }

  std::size_t entry(const Frame& frame) const {
    const std::int64_t place = form_.entry(frame.slots());
    const std::int64_t count = std::ssize(form_.declaration->entries);
    if (place < 0 || place >= count) frame.fail(text("there is no entry point {}; the template has {}", place, count));
    return static_cast<std::size_t>(place);
  }

  std::span<std::int64_t> tuning_sizes(const Frame& frame, std::span<std::int64_t> room) const {
    std::ranges::transform(form_.tuned_by, room.begin(), [&](const Expression& size) { return size(frame.slots()); });
    return room.first(form_.tuned_by.size());
  }

  void launch(Frame& frame, const Tuned& tuned, Stream stream) const {
    std::ranges::copy(tuned.spec.values(), frame.slots());
    launch(frame, tuned.kernel, stream);
  }

  /// Such a launch would take no time, and win.
  void refuse_empty_grid(const Frame& frame) const {
    const Dim3 grid = to_dim3(form_.grid, frame.slots());
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) frame.fail("the grid is empty, so there is nothing to time");
  }

 private:
  /// Racing threads each make a packing, and the first to finish is kept.
  struct Slot {
    Slot() = default;
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    ~Slot() { delete packing.load(); }

    std::atomic<const Packing*> packing{nullptr};
  };

  static Dim3 to_dim3(const std::vector<Expression>& sizes, const std::int64_t* slots) {
    const auto along = [&](std::size_t dim) { return dim < sizes.size() ? sizes[dim](slots) : 1; };
    return {along(0), along(1), along(2)};
  }

  void launch(Frame& frame, const Kernel& kernel, Stream stream) const {
    std::int64_t* slots = frame.slots();
    const Gpu& gpu = kernel.gpu();
    slots[kMultiprocessors] = gpu.multiprocessors;
    slots[kMaxSharedBytes] = gpu.max_shared_bytes;
    slots[kSm] = gpu.target.sm;
    const Packing& packing = packing_of(kernel);
    Launch config{.block = to_dim3(form_.block, slots),
                  .cluster = to_dim3(form_.cluster, slots),
                  .shared_bytes = static_cast<std::size_t>(form_.shared_bytes(slots)),
                  .stream = stream,
                  .cooperative = form_.cooperative};
    if (form_.reads_resident_blocks) {
      slots[kResidentBlocks] = kernel.resident_blocks(config);
      // A grid of 0 would launch nothing, and say nothing.
      if (slots[kResidentBlocks] == 0)
        frame.fail("not even one block fits a multiprocessor, so gpu.resident_blocks is 0");
    }
    config.grid = to_dim3(form_.grid, slots);
    packing.launch(*runtime_, kernel, config, frame);
  }

  /// Keyed by where the loaded module keeps its report, since no module is ever freed while the runtime lives.
  const Packing& packing_of(const Kernel& kernel) const {
    const auto report = std::bit_cast<std::uintptr_t>(kernel.signature().data());
    std::atomic<const Packing*>& known = packings_[{std::bit_cast<std::uintptr_t>(kernel.handle()), report}].packing;
    const Packing* packing = known.load(std::memory_order_acquire);
    if (packing != nullptr) return *packing;
    auto made = std::make_unique<const Packing>(form_, kernel);
    return known.compare_exchange_strong(packing, made.get()) ? *made.release() : *packing;
  }

  Runtime* runtime_;
  const Template* template_;
  Form form_;
  bool is_tunable_;
  mutable InsertOnlyTable<Slot, 64> packings_;
};

}  // namespace typed

TypedOp::TypedOp(Runtime& runtime, const Template& kernel, const OpDeclaration& declaration)
    : caller_(std::make_shared<const typed::Caller>(runtime, kernel, declaration)) {}

[[gnu::hot]] void TypedOp::call(std::span<const OpArg> args, Stream stream) const {
  typed::Frame frame(caller_->form(), args);
  frame.take_outputs(args);
  caller_->call(frame, stream);
}

Tensor TypedOp::output(std::span<const OpArg> inputs, std::size_t index) const {
  const typed::Frame frame(form(), inputs);
  const auto outputs = std::span(form().arguments).subspan(form().inputs);
  if (index >= outputs.size()) frame.fail(text("there is no output {}; it has {}", index, outputs.size()));
  return frame.describe_output(outputs[index], inputs);
}

Spec TypedOp::spec(std::span<const OpArg> inputs) const {
  return kernel_template().bind_encoded(typed::Frame(form(), inputs).params());
}

Example TypedOp::example(std::span<const OpArg> args, Stream stream) const {
  const auto frame = std::make_shared<typed::Frame>(form(), args);
  frame->take_outputs(args);
  Example example{.spec = kernel_template().bind_encoded(frame->params()),
                  .sizes = std::vector<std::int64_t>(form().tuned_by.size()),
                  .entry = caller_->entry(*frame),
                  .device = frame->device(),
                  .stream = stream};
  caller_->tuning_sizes(*frame, example.sizes);
  for (const typed::Argument& argument : form().arguments) {
    if (argument.pattern.is_written && frame->slots()[argument.slot + typed::kPresent] != 0) {
      example.outputs.push_back({argument.name, frame->tensor(argument)});
    }
  }
  example.launch = [caller = caller_, frame](const Tuned& candidate, Stream on) {
    typed::Frame copy = *frame;
    caller->launch(copy, candidate, on);
    caller->refuse_empty_grid(copy);
  };
  return example;
}

const Template& TypedOp::kernel_template() const { return caller_->kernel_template(); }
const typed::Form& TypedOp::form() const { return caller_->form(); }

}  // namespace kjit
