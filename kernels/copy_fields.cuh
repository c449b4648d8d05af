#pragma once

// Several small copies in one launch. A row of blocks takes each field, and a thread one access.

#include <kjit/copy_fields_params.h>

#include <kjit/common/unit.cuh>

namespace kjit::kernels {

template <u32 kBlock>
__global__ void copy_fields(const __grid_constant__ CopyFieldsParams p) {
  const CopiedField& field = p.fields[blockIdx.y];
  const u32 number = blockIdx.x * kBlock + threadIdx.x;
  if (number >= field.units) return;
  const u32 row = field.per_row.quotient(number);
  const i64 column = number - row * field.row_units;
  const char* source = field.source + row * field.source_stride + column * field.source_bytes;
  prefetch_l2(source);

  pdl_wait();
  pdl_trigger();

  Unit unit;
  unit.load(source, field.source_bytes);
  if (field.target_bytes > field.source_bytes) unit.widen_int32();
  unit.store(field.target + row * field.target_stride + column * field.target_bytes, field.target_bytes);
}

}  // namespace kjit::kernels
