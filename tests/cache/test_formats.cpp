// The files' formats: what was written once keeps opening, and no bytes upset a reader.

#include <random>

#include "cache/stocked.hpp"
#include "fuzz/bundle_checks.hpp"
#include "fuzz/entry_checks.hpp"

namespace kjit::testing {
namespace {

// Never rebuild format1/ to make this pass. If it fails, every cache in the field has become a miss.
TEST_CASE_METHOD(Fixture, "a cache and a bundle of format 1 keep opening, under the same key") {
  const Path kept = build_directory() / "tests/format1";
  config.nvrtc_library = dir / "libnvrtc.so.13";
  SECTION("as a layer") { config.cache_read_dirs = {kept / "bundle"}; }
  SECTION("imported") { CHECK(cache::import_bundle(config, kept / "bundle").added.files == 1); }

  const Template tiny({.name = "tiny",
                       .file = kept / "tiny.cuh",
                       .entries = {"tiny<{value}>"},
                       .params = {integer("value")},
                       .defines = {"SCALE=3"}});
  Runtime runtime(config);
  const Inspection found = runtime.inspect(tiny(7), kSm90);
  CHECK(found.key == "b62ec38e7ed18d4534f5cb074b63bb97");
  CHECK(found.compiler == "NVRTC 12.6");
  runtime.kernel(tiny(7)).launch({}, nullptr);
  CHECK(std::string(last_launch().symbol) == "_Z4tinyILi7EEvPi");
}

/// A few edits of the kinds that upset parsers. It uses the engine's own output, which is the same everywhere.
std::string mutated(std::string bytes, std::mt19937_64& random) {
  for (std::uint64_t edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const std::size_t position = random() % bytes.size();
    switch (random() % 6) {
      case 0:
        bytes.erase(position, random() % 80);
        break;
      case 1:
        bytes.insert(position, bytes.substr(random() % bytes.size(), random() % 80));
        break;
      case 2:
        bytes.replace(position, 8, to_wire(~std::uint64_t{0} >> random() % 64));
        break;
      case 3:
        bytes[position] = bytes[random() % bytes.size()];
        break;
      default:
        bytes[position] = static_cast<char>(random());
    }
  }
  return bytes;
}

void check_mutants(const std::string& whole, bool (*accepts)(std::string_view), std::string (*repair)(std::string)) {
  constexpr int kMutants = 5000;
  REQUIRE(accepts(whole));
  REQUIRE(repair(whole) == whole);
  std::mt19937_64 random(GENERATE(1U, 2U, 3U));
  int unnoticed = 0;
  int decoded = 0;
  for (int round = 0; round < kMutants; ++round) {
    const std::string bytes = mutated(whole, random);
    if (bytes != whole && accepts(bytes)) ++unnoticed;
    if (const std::string repaired = repair(bytes); repaired != whole && accepts(repaired)) ++decoded;
  }
  CHECK(unnoticed == 0);
  // Some pass and some don't, so the repair does lead past the checksums.
  CHECK(decoded > 0);
  CHECK(decoded < kMutants / 2);
}

TEST_CASE("a mutated entry is refused, and with its checksums repaired is refused or consistent") {
  check_mutants(encode_entry(synthetic_entry(0, 40)), check_entry_reader, with_checksums_repaired);
}

TEST_CASE("a bundle's mutated list is refused, and with its checksum repaired is refused or consistent") {
  std::vector<EntryId> ids;
  for (const int number : {0, 1, 2, 3}) ids.push_back(synthetic_entry(number).description.id);
  std::ranges::sort(ids);
  check_mutants(encode_bundle_list({ids}), check_list_reader, with_list_checksum_repaired);
  const RecordId record{ids[0].recipe, ids[1].recipe};
  check_mutants(encode_bundle_list({ids, {record}}), check_list_reader, with_list_checksum_repaired);
}

}  // namespace
}  // namespace kjit::testing
