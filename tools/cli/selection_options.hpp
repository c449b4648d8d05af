#pragma once

// The options that fill a Selection, for each command that takes a whole one. CLI11 is slow to compile, so only
// main.cpp includes this.

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "cli/commands.hpp"

namespace kjit::cli {

/// CLI11 would read 064 as octal, and by its release takes true, 0x40 or 6_4 for a number too.
inline std::string as_decimal(std::string word) {
  if (word.empty() || word.find_first_not_of("0123456789", word.starts_with('-') ? 1 : 0) != std::string::npos) {
    throw CLI::ValidationError("'" + word + "' is not a number in plain decimal digits");
  }
  while (word.size() > 1 && word.starts_with('0')) word.erase(0, 1);
  return word;
}

inline void add_model_options(CLI::App& command, Selection& selection) {
  ModelOptions& serving = selection.serving;
  const std::string group = "For a model";
  CLI::Option* model = command.add_option("--model", selection.models, "A model's folder, or its config.json");
  model->type_name("CONFIG")->allow_extra_args(false)->group(group);

  const auto add = [&](const std::string& flag, const std::string& value, auto& field, const std::string& help) {
    CLI::Option* option = command.add_option(flag, field, help)->type_name(value)->needs(model)->group(group);
    if (value == "N") option->transform(as_decimal);
  };
  // Servers take "auto" for the default, and people copy their flags.
  const auto add_dtype = [&](const std::string& flag, std::optional<DType>& field, const std::string& help) {
    const auto read = [&field, flag](const std::string& word) {
      try {
        if (word != "auto") field = parse_dtype(word);
      } catch (const Error&) {
        throw CLI::ValidationError(flag,
                                   "'" + word + "' is not auto, bf16, fp16 or, for the cache, fp8_e4m3 or fp8_e5m2");
      }
    };
    command.add_option_function<std::string>(flag, read, help)->type_name("D")->needs(model)->group(group);
  };
  add("--tp", "N", serving.tp, "The attention's tensor-parallel size; default: 1");
  add_dtype("--dtype", serving.dtype, "bf16 or fp16; default: all that a server may pick");
  add_dtype("--kv-dtype", serving.kv_dtype, "The KV cache's, such as fp8_e4m3; default: all that a server may pick");
  add("--head-dim", "N", serving.head_dim, "In place of the config's head dim");
  add("--kv-heads", "N", serving.kv_heads, "In place of its KV heads, over all ranks");
  add("--rope-dim", "N", serving.rope_dim, "In place of its rope dim");
  add("--index-dim", "N", serving.index_dim, "In place of its sparse attention's index dim");
  add("--norm", "WORD", serving.norm, "In place of its family's QK norm: rms, gemma or none");
  add("--neox", "BOOL", serving.neox, "In place of its family's RoPE pairing: false pairs neighbours");
}

inline void add_template_options(CLI::App& command, TemplateFlags& flags) {
  const std::string group = "For a template of your own, which the kernel argument names";
  const auto add = [&](const std::string& flag, const std::string& value, auto& field, const std::string& help) {
    command.add_option(flag, field, help)->type_name(value)->allow_extra_args(false)->group(group);
  };
  add("--file", "FILE", flags.file, "Its file, or");
  add("--source", "TEXT", flags.source, "its text");
  add("--entry", "EXPRESSION", flags.entries, "Each entry point, such as 'scale<{width}>'");
  add("--param", "NAME:KIND", flags.params,
      "Each parameter: integer, float, boolean, dtype or choice:a,b; or just pdl");
  add("--rule", "CONDITION", flags.rules, "Each rule across parameters, such as '{rope_dim} <= {head_dim}'");
  add("--dtypes", "WHOSE", flags.dtypes, "prelude or toolkit: whose types the small floats are; default: auto");
  add("--tuned-by", "SIZE", flags.tuned_by, "Each size that chooses among the candidates of a NAME:KIND@A,B");
  add("--field", "PATH", flags.fields, "Each field that a typed op fills, as a manifest lists them");
  add("--define", "NAME[=VALUE]", flags.defines, "Each macro");
  add("--include-dir", "DIR", flags.include_dirs, "Each folder of headers");
  add("--option", "OPTION", flags.options, "Each NVRTC option, as --option=--use_fast_math");
  add("--min-arch", "A", flags.min_arch, "The oldest architecture that it builds for");
  command.add_flag("--arch-specific", flags.arch_specific, "Build for sm_90a rather than sm_90")->group(group);
  command.add_flag("--family-specific", flags.family_specific, "Build for sm_100f rather than sm_100")->group(group);
}

/// All but --arch, whose default is the command's to explain. `plan_of` reads the result.
inline void add_selection(CLI::App& command, Selection& selection, const std::string& kernel_help) {
  command.add_option("kernel", selection.kernel, kernel_help);
  command.add_option("params", selection.assignments, "name=value or name=a,b,c; default: the kernel's common set");
  command.add_option("--manifest", selection.manifests, "What this manifest lists, as KJIT_RECORD writes it")
      ->type_name("FILE")
      ->allow_extra_args(false);
  add_model_options(command, selection);
  add_template_options(command, selection.declared);
}

}  // namespace kjit::cli
