template <int kValue>
__global__ void tiny(int* out) {
  *out = kValue * SCALE;
}
