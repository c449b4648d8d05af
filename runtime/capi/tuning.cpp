#include "capi/boundary.hpp"
#include "capi/typed_op.hpp"

using namespace kjit;
using namespace kjit::capi;

kjit_status kjit_op_tune(const kjit_op* op, const kjit_arg* args, size_t arg_count, kjit_stream stream,
                         const kjit_tune_options* options, char* table, size_t table_size) {
  return guarded([&] {
    const kjit_tune_options given = options != nullptr ? current_version(options, "options") : kjit_tune_options{};
    TuneOptions chosen{.again = given.again != 0};
    if (given.tolerance != 0) chosen.tolerance = given.tolerance;
    if (given.progress_bar != 0) chosen.progress = progress_bar;
    const std::span<char> room = array(table, table_size, "table");

    const TypedOp& typed = required(op, "op").op;
    const std::array examples{typed.example(OpArguments(typed, array(args, arg_count, "args")).all(), stream)};
    const std::string lines = table_of(op->runtime->tune(examples, chosen).front());
    if (!room.empty()) room[lines.copy(room.data(), room.size() - 1)] = '\0';
  });
}
