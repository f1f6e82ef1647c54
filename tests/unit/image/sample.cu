// Compiled in several ways for the tests to read back.

__device__ int seven = 7;
__device__ int zeros[100];
__constant__ float table[4];

struct Large {
  char bytes[5000];
};

extern "C" __global__ void __launch_bounds__(128) Small(char a, double* out, short b) {
  __shared__ int scratch[64];
  scratch[threadIdx.x] = a;
  __syncthreads();
  *out = scratch[b] + seven + zeros[b] + table[1];
}

extern "C" __global__ void Big(Large large, int* out) {
  int stack[64] = {};
  for (int i = 0; i < out[1]; ++i) stack[out[i]] += large.bytes[i];
  *out = stack[*out];
}
