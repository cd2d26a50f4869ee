// A line is a group, or in the gradient one of its channels.
#include "backends/cuda/kernels/lines.cuh"

namespace tilewright::cuda {
namespace {

/// The power of two that brings `size` near 1, as far as a Real can hold it.
template <class Real>
TILEWRIGHT_RARE double scale_for(double size) {
  constexpr int kMost = std::numeric_limits<Real>::max_exponent - 2;
  int exponent = 0;
  if (std::isfinite(size)) std::frexp(size, &exponent);
  return std::ldexp(1.0, size == 0 ? kMost : -least(most(exponent, -kMost), kMost));
}

/// Of the elements times `scale`, with the centre counted from the pivot.
struct Spread {
  double scale;
  double centre;
  double variance;

  TILEWRIGHT_INLINE Spread at(double other) const {
    const double ratio = other / scale;
    return {other, centre * ratio, variance * ratio * ratio};
  }
};

/// Of floats, about a pivot. That is one of the elements, so a double's sums lose nothing that a float would see.
template <class Real>
struct Moments {
  double pivot;
  double count;
  double sum;
  double squares;

  template <class Each>
  TILEWRIGHT_INLINE void add(const Each& each) {
    int added = 0;
    each([&](double x, Real /*same*/) {
      sum += x - pivot;
      squares = std::fma(x - pivot, x - pivot, squares);
      ++added;
    });
    count += added;
  }

  TILEWRIGHT_INLINE Moments with(const Moments& other) const {
    return {pivot != 0 ? pivot : other.pivot, count + other.count, sum + other.sum, squares + other.squares};
  }

  TILEWRIGHT_INLINE Spread spread() const {
    const double centre = sum / count;
    return {1, centre, most(squares / count - centre * centre, 0.0)};
  }
};

/// Doubles have nothing wider. They are scaled by the largest so far, and their batches merged by Welford's rule.
template <>
struct Moments<double> {
  double pivot;
  double count;
  Spread own;

  template <class Each>
  TILEWRIGHT_INLINE void add(const Each& each) {
    double largest = std::abs(pivot);
    double added = 0;
    each([&](double x, double /*same*/) {
      if (std::isfinite(x)) largest = most(largest, std::abs(x));
      ++added;
    });
    Spread batch{scale_for<double>(largest), 0, 0};
    const auto offset = [&](double x) { return x * batch.scale - pivot * batch.scale; };
    each([&](double x, double /*same*/) { batch.centre += offset(x); });
    batch.centre /= added;
    each([&](double x, double /*same*/) {
      batch.variance += (offset(x) - batch.centre) * (offset(x) - batch.centre);
    });
    batch.variance /= added;
    *this = with({pivot, added, batch});
  }

  TILEWRIGHT_INLINE Moments with(const Moments& other) const {
    if (count == 0 || other.count == 0) return other.count == 0 ? *this : other;
    const double scale = least(own.scale, other.own.scale);
    const Spread a = own.at(scale);
    const Spread b = other.own.at(scale);
    const double all = count + other.count;
    const double share = other.count / all;
    const double gap = b.centre - a.centre;
    const double centre = std::isfinite(gap) ? a.centre + gap * share : a.centre + b.centre;
    return {pivot, all, {scale, centre, (a.variance + gap * gap * share) * (count / all) + b.variance * share}};
  }

  TILEWRIGHT_INLINE Spread spread() const { return count > 0 ? own : Spread{1, 0, count / count}; }
};

/// Of the elements times `scale`. So neither a distance from the mean nor rstd can overflow, but a constant
/// group's.
template <class Real>
struct Normaliser {
  Real scale;
  Real mean;
  Real rest_of_mean;
  Real rstd;
};

/// It also writes the statistics of a `line` that is not negative.
template <class Real>
TILEWRIGHT_RARE Normaliser<Real> normaliser_of(const LinesParams& p, Moments<Real> moments, int64_t line) {
  const Spread found = moments.spread();
  const double root_of_eps = std::sqrt(p.floor);
  const double whole = (moments.pivot * found.scale + found.centre) / found.scale;
  const double deviation = std::sqrt(found.variance) / found.scale;
  if (line >= 0) {
    set_entry(p.entries[kMean], line, moments.count > 0 ? whole : 0);
    set_entry(p.entries[kRstd], line, 1 / std::hypot(deviation, root_of_eps));
  }
  const auto [scale, centre, variance] =
      found.at(scale_for<Real>(most(most(std::abs(whole), deviation), root_of_eps)));
  const auto mean = static_cast<Real>(moments.pivot * scale + centre);
  const auto rstd = static_cast<Real>(1 / std::sqrt(variance + root_of_eps * scale * (root_of_eps * scale)));
  return {static_cast<Real>(scale), mean, static_cast<Real>(moments.pivot * scale - mean + centre),
          root_of_eps > 0 ? least(rstd, std::numeric_limits<Real>::max()) : rstd};
}

template <class T>
struct GroupNorm : Formula<T> {
  using Real = RealOf<T>;
  using State = Moments<Real>;

  TILEWRIGHT_INLINE void prepare() {
    first_channel = this->line * this->p->channels_of_group.value;
    int64_t rest = first_channel;
    first_channel = take_digit(rest, this->p->channels);
  }

  TILEWRIGHT_INLINE void start(State& state, const T* first) const {
    const Real pivot = first != nullptr ? static_cast<Real>(*first) : 0;
    state.pivot = std::isfinite(pivot) ? pivot : 0;
  }

  template <class Each>
  TILEWRIGHT_INLINE void add(State& state, const Each& each) const {
    state.add(each);
  }
  TILEWRIGHT_INLINE State merge(const State& a, const State& b) const { return a.with(b); }

  TILEWRIGHT_INLINE void finish(const State& state, bool writes) {
    group = normaliser_of(*this->p, state, writes ? this->line : -1);
  }

  TILEWRIGHT_INLINE void select(int64_t channel) {
    weight = channel_entry<T, Real>(this->p->entries[kWeight], first_channel + channel, 1);
    bias = channel_entry<T, Real>(this->p->entries[kBias], first_channel + channel, 0);
  }

  TILEWRIGHT_INLINE Real apply(Real x, Real /*same*/) const {
    const Real normalised = (std::fma(x, group.scale, -group.mean) - group.rest_of_mean) * group.rstd;
    return activated(this->p->activation, static_cast<Real>(this->p->slope), std::fma(normalised, weight, bias));
  }

  int64_t first_channel;
  Normaliser<Real> group;
  Real weight;
  Real bias;
};

/// Only the statistics, for a gradient whose given ones were rounded. ops/norm.h has the rule for rstd.
template <class T>
struct GroupStatistics : GroupNorm<T> {
  static constexpr bool kWrites = false;

  TILEWRIGHT_INLINE void finish(const typename GroupNorm<T>::State& state, bool writes) const {
    if (!writes) return;
    const LinesParams& params = *this->p;
    normaliser_of(params, state, this->line);
    const auto measured = entry_of<double>(params.entries[kRstd], this->line);
    const auto given = entry_of<double>(params.entries[kGivenRstd], this->line);
    const bool agrees = std::abs(measured - given) <= params.relative * measured + params.absolute;
    if (!agrees) set_entry(params.entries[kRstd], this->line, given);
  }
};

/// The forward pass, done again.
template <class T>
struct Channel : Formula<T> {
  using Real = RealOf<T>;
  static constexpr int kInputs = 2;

  TILEWRIGHT_INLINE int64_t group() const { return quotient(this->line, this->p->channels_of_group); }

  TILEWRIGHT_INLINE void prepare() {
    int64_t rest = this->line;
    const int64_t channel = take_digit(rest, this->p->channels);
    mean = entry_of<Real>(this->p->entries[kMean], group());
    rstd = entry_of<Real>(this->p->entries[kRstd], group());
    weight = entry_of<Real>(this->p->entries[kWeight], channel, 1);
    bias = entry_of<Real>(this->p->entries[kBias], channel);
  }

  TILEWRIGHT_INLINE Real normalised(Real x) const {
    // Halves cannot be so far apart as to overflow.
    const Real scale = rstd < 1 ? 0.5 : 1;
    return std::fma(x, scale, -mean * scale) * (rstd < 1 ? rstd + rstd : rstd);
  }

  TILEWRIGHT_INLINE Real through_activation(Real x, Real grad) const {
    if (this->p->activation == Nonlinearity::none) return grad;
    const Real input = std::fma(normalised(x), weight, bias);
    if (this->p->activation == Nonlinearity::relu) return input <= 0 ? 0 : grad;
    const Real t = static_cast<Real>(this->p->slope) * input;
    return grad / (1 + std::exp(-t)) * (1 + t / (1 + std::exp(t)));
  }

  Real mean;
  Real rstd;
  Real weight;
  Real bias;
};

template <class T>
struct ChannelSums : Channel<T> {
  using Real = RealOf<T>;
  struct State {
    Total<Real> grads;
    Total<Real> moments;
  };
  static constexpr bool kWrites = false;

  template <class Each>
  TILEWRIGHT_INLINE void add(State& state, const Each& each) const {
    each([&](Real x, Real grad) {
      const double inner = this->through_activation(x, grad);
      state.grads.add(inner);
      state.moments.add(inner * this->normalised(x));
    });
  }

  TILEWRIGHT_INLINE State merge(State a, const State& b) const {
    a.grads.add(b.grads);
    a.moments.add(b.moments);
    return a;
  }

  TILEWRIGHT_INLINE void finish(const State& state, bool writes) const {
    if (!writes) return;
    this->p->sums[2 * this->line] = state.grads.value();
    this->p->sums[2 * this->line + 1] = state.moments.value();
  }
};

template <class T>
struct GroupNormGrad : Channel<T> {
  using Real = RealOf<T>;

  TILEWRIGHT_INLINE void prepare() {
    Channel<T>::prepare();
    offset = static_cast<Real>(this->p->sums[2 * this->group()]);
    slope = static_cast<Real>(this->p->sums[2 * this->group() + 1]);
  }

  TILEWRIGHT_INLINE Real apply(Real x, Real grad) const {
    return this->rstd * (this->through_activation(x, grad) * this->weight - offset - this->normalised(x) * slope);
  }

  Real offset;
  Real slope;
};

/// A thread for each channel, and then for each group of each image.
TILEWRIGHT_INLINE void add_up_channels(const GroupTotalsParams& p) {
  const int64_t groups = p.size > 0 ? p.images * p.channels / p.channels_of_group : 0;
  for_each_item(p.channels + groups, [&](int64_t item) {
    const bool is_channel = item < p.channels;
    const int64_t group = item - p.channels;
    Total<double> totals[2] = {};
    for (int64_t i = 0; groups > 0 && i < (is_channel ? p.images : p.channels_of_group); ++i) {
      const int64_t line = is_channel ? i * p.channels + item : group * p.channels_of_group + i;
      const double factor = is_channel ? 1 : entry_of<double>(p.weight, line % p.channels, 1) / p.size;
      totals[0].add(p.sums[2 * line] * factor);
      totals[1].add(p.sums[2 * line + 1] * factor);
    }
    if (is_channel) {
      set_entry(p.dbias, item, totals[0].value());
      set_entry(p.dweight, item, totals[1].value());
    } else {
      p.terms[2 * group] = totals[0].value();
      p.terms[2 * group + 1] = totals[1].value();
    }
  });
}

}  // namespace

TILEWRIGHT_LINES(group_norm, GroupNorm)
TILEWRIGHT_PACKED_LINES(group_statistics, GroupStatistics, f16)
TILEWRIGHT_PACKED_LINES(group_statistics, GroupStatistics, bf16)
TILEWRIGHT_LINES(channel_sums, ChannelSums)
TILEWRIGHT_LINES(group_norm_grad, GroupNormGrad)
TILEWRIGHT_KERNEL(group_totals, GroupTotalsParams, add_up_channels)

}  // namespace tilewright::cuda
