gpurun_unit_test(image_test SOURCES cubin_test.cc fatbin_test.cc image_test.cc
                 LIBRARIES gpurun_image_decompress)

gpurun_embed_cuda(image_test kCubin80 sample.cu -cubin -arch=sm_80)
gpurun_embed_cuda(image_test kCubin120 sample.cu -cubin -arch=sm_120)
gpurun_embed_cuda(image_test kPtx sample.cu -ptx -arch=compute_80)
gpurun_embed_cuda(
  image_test kFatbin sample.cu -fatbin --no-compress
  -gencode=arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_86,code=sm_86
  -gencode=arch=compute_90a,code=[sm_90a,compute_90a]
  -gencode=arch=compute_100f,code=[sm_100f,compute_100f])
gpurun_embed_cuda(image_test kLz4Fatbin sample.cu -fatbin -arch=sm_80 -Xfatbin=-compress-all
                  --compress-mode=speed)
gpurun_embed_cuda(image_test kZstdFatbin sample.cu -fatbin -arch=sm_80 -Xfatbin=-compress-all
                  --compress-mode=size)
