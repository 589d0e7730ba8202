// Lets TFFRCNN's region pooling load and train without CUDA. Its own gradient has a kernel for the GPU alone.

#include <cstdlib>

#include "tensorflow/core/framework/op_kernel.h"

// The entry points of its CUDA file, which nothing calls on a CPU.
bool ROIPoolForwardLaucher(const float*, float, int, int, int, int, int, int, const float*, float*, int*,
                           const Eigen::GpuDevice&) { std::abort(); }
bool ROIPoolBackwardLaucher(const float*, float, int, int, int, int, int, int, int, const float*, float*, const int*,
                            const Eigen::GpuDevice&) { std::abort(); }

// Each pooled value's gradient goes to the feature that won its maximum.
struct RegionGradient : tensorflow::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tensorflow::OpKernelContext* context) override {
    tensorflow::Tensor* result = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &result));
    auto sums = result->flat_outer_dims<float>();
    auto regions = context->input(1).matrix<float>();
    auto winners = context->input(2).flat_outer_dims<int>();
    auto gradients = context->input(3).flat_outer_dims<float>();
    const long per_image = result->NumElements() / result->dim_size(0);
    sums.setZero();
    for (long cell = 0; cell < winners.size(); ++cell) {
      const long image = regions(cell / (winners.size() / regions.dimension(0)), 0);
      const int winner = winners.data()[cell];
      if (winner >= 0) sums.data()[image * per_image + winner] += gradients.data()[cell];
    }
  }
};

REGISTER_KERNEL_BUILDER(Name("RoiPoolGrad").Device("CPU").TypeConstraint<float>("T"), RegionGradient);
