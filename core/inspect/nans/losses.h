#pragma once

#include <unordered_set>
#include <vector>

#include "inspect/nans/graph.h"

namespace pyext::nans {

// The vertices from which backward may have started: the roots of running passes, and the scalars
// at the ends of graphs. Memory does not say which of those is a loss and which is only logged. But
// backward frees what it has used, so the operators that lead to just one of them give a hint.
class Losses {
 public:
  // `order` has each vertex after its inputs.
  Losses(const std::vector<Vertex>& vertices, const std::vector<size_t>& order);

  // Each of these takes the operators of one forward pass.
  bool has_finite(const std::vector<size_t>& graph) const;
  std::vector<size_t> with_nan(const std::vector<size_t>& graph) const;
  // Those that backward seems to have passed over, as it ran from another.
  std::unordered_set<size_t> unused_in(const std::vector<size_t>& graph) const;

  // Those without NaN that these operators lead to, the newest first.
  std::vector<size_t> without_nan_after(const std::vector<size_t>& operators) const;
  // Whether one of the operators leads to one of the losses by results that may have had NaN.
  bool may_carry_nan_to(const std::vector<size_t>& operators, std::vector<size_t> losses) const;
  // No vertex unless the operator leads to exactly one.
  size_t sole_loss_of(size_t at) const { return sole_losses_[at]; }
  // Whether its own operators still have what they saved.
  bool is_retained(size_t loss) const { return uses_[loss] == Use::kRetained; }

 private:
  enum class Use : uint8_t { kUnknown, kRetained, kUsed };

  bool is_loss(size_t at) const;
  bool is_finite_loss(size_t at) const;

  const std::vector<Vertex>& vertices_;
  std::vector<size_t> sole_losses_;
  std::vector<Use> uses_;  // of each loss
};

}  // namespace pyext::nans
