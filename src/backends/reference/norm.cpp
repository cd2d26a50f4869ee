#include "ops/norm.h"

#include <cmath>
#include <ranges>
#include <vector>

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/expr.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

/// The offsets of a cell, by its number in row-major order.
Offsets cell_of(const Axes& axes, int64_t index) {
  Offsets at{};
  for (const Axis& axis : std::views::reverse(axes)) {
    at = advanced(at, axis.stride, index % axis.length);
    index /= axis.length;
  }
  return at;
}

/// The tensors' elements, by group and channel. Groups are counted through all the images.
struct Elements {
  const Groups& problem;
  const Launch& launch;

  int64_t groups() const { return volume(problem.images) * problem.groups.length; }
  long double x(const Offsets& at) const { return read_element(problem.dtype, launch.input(0) + at[kIn]).real; }
  long double grad(const Offsets& at) const { return read_element(problem.dtype, launch.input(1) + at[kIn2]).real; }
  long double weight(int64_t channel) const { return parameter(problem.weight, channel, 1); }
  long double bias(int64_t channel) const { return parameter(problem.bias, channel, 0); }
  void write(const Offsets& at, long double value) const {
    write_element(problem.dtype, launch.output(0) + at[kOut], {value});
  }

  long double parameter(const std::optional<Groups::Parameter>& given, int64_t channel,
                        long double otherwise) const {
    const int64_t entry = problem.form == NormForm::batch ? channel / volume(problem.channels) : channel;
    return given ? read_entry(given->values, launch.input(given->input), entry) : otherwise;
  }

  /// Calls visit(offsets) for each position.
  template <class Visit>
  void each_of_channel(int64_t image, int64_t channel, Visit visit) const {
    const int64_t channels = volume(problem.channels);
    const Offsets group = advanced(cell_of(problem.images, image), problem.groups.stride, channel / channels);
    for_each_cell(problem.positions, visit, advanced(group, cell_of(problem.channels, channel % channels), 1));
  }

  /// Calls visit(channel, offsets) for each element.
  template <class Visit>
  void each_of_group(int64_t group, Visit visit) const {
    const int64_t first = group % problem.groups.length * volume(problem.channels);
    for (int64_t channel = first; channel < first + volume(problem.channels) && problem.size() > 0; ++channel) {
      each_of_channel(group / problem.groups.length, channel, [&](const Offsets& at) { visit(channel, at); });
    }
  }

  template <class Term>
  long double average(int64_t group, Term term) const {
    Sum sum;
    each_of_group(group, [&](int64_t channel, const Offsets& at) { sum.add(term(channel, at)); });
    return sum.total() / static_cast<long double>(problem.size());
  }
};

/// Where an element lies in x, by its place in the order of images, groups, channels and positions.
Dims coordinates_of(const NormProblem& problem, int64_t index) {
  const NormParts& parts = problem.parts;
  Dims coordinates = problem.epilogue.shape;
  for (const AxisList* part : {&parts.positions, &parts.channels, &parts.groups, &parts.images}) {
    for (const std::size_t axis : std::views::reverse(*part)) {
      coordinates[axis] = index % problem.epilogue.shape[axis];
      index /= problem.epilogue.shape[axis];
    }
  }
  return coordinates;
}

struct Statistics {
  long double mean;
  long double rest;  ///< What the mean lost in rounding, which matters to f64 data that is nearly constant.
  long double rstd;

  long double centred(long double x) const { return x - mean - rest; }
};

Statistics measure(const Elements& elements, int64_t group, double eps) {
  Statistics found{};
  const auto centred = [&](int64_t, const Offsets& at) { return found.centred(elements.x(at)); };
  if (elements.problem.form != NormForm::rms) {
    found.mean = elements.average(group, centred);
    found.rest = elements.average(group, centred);
  }
  const long double variance = elements.average(
      group, [&](int64_t channel, const Offsets& at) { return centred(channel, at) * centred(channel, at); });
  found.rstd = 1 / std::sqrt(variance + eps);
  return found;
}

Statistics statistics_for(const NormProblem& problem, const Elements& elements, int64_t group) {
  if (!problem.given) return measure(elements, group, problem.eps);
  const auto entry = [&](const Groups::Parameter& given) {
    return read_entry(given.values, elements.launch.input(given.input), group);
  };
  return {entry(problem.given->mean), 0, 1 / std::sqrt(entry(problem.given->variance) + problem.eps)};
}

Statistics statistics_for(const GroupNormGradProblem& problem, const Elements& elements, int64_t group) {
  const long double rstd = read_entry(problem.rstd, elements.launch.input(3), group);
  if (!problem.rounded) return {read_entry(problem.mean, elements.launch.input(2), group), 0, rstd};
  Statistics found = measure(elements, group, RoundedStatistics::kEps);
  const bool agrees =
      std::abs(found.rstd - rstd) <= problem.rounded->relative * found.rstd + problem.rounded->absolute;
  if (!agrees) found.rstd = rstd;
  return found;
}

}  // namespace

template <>
void evaluate(const NormProblem& problem, const Launch& launch) {
  const Elements elements{problem, launch};
  const EpilogueEvaluator finish(problem.epilogue, launch);
  int64_t visited = 0;
  for (int64_t group = 0; group < elements.groups(); ++group) {
    const Statistics found = statistics_for(problem, elements, group);
    elements.each_of_group(group, [&](int64_t channel, const Offsets& at) {
      const long double y =
          found.centred(elements.x(at)) * found.rstd * elements.weight(channel) + elements.bias(channel);
      elements.write(at, finish(y, coordinates_of(problem, visited++)));
    });
    if (problem.mean && problem.rstd) {
      write_entry(*problem.mean, launch.output(1), group, problem.size() > 0 ? found.mean : 0);
      write_entry(*problem.rstd, launch.output(2), group, found.rstd);
    }
  }
}

template <>
void evaluate(const GroupNormGradProblem& problem, const Launch& launch) {
  const Elements elements{problem, launch};
  std::vector<Statistics> statistics;
  for (int64_t group = 0; problem.size() > 0 && group < elements.groups(); ++group)
    statistics.push_back(statistics_for(problem, elements, group));
  const auto rstd = [&](int64_t group) { return statistics[group].rstd; };
  const auto normalised = [&](int64_t group, const Offsets& at) {
    return statistics[group].centred(elements.x(at)) * rstd(group);
  };
  const auto grad = [&](int64_t group, int64_t channel, const Offsets& at) {
    const long double y = normalised(group, at) * elements.weight(channel) + elements.bias(channel);
    return through_activation(problem.activation, y, elements.grad(at));
  };

  // These come first, as dx may overwrite an input.
  for (int64_t channel = 0; channel < problem.all_channels(); ++channel) {
    Sum dweight;
    Sum dbias;
    for (int64_t image = 0; image < volume(problem.images) && problem.size() > 0; ++image) {
      const int64_t group = image * problem.groups.length + channel / volume(problem.channels);
      elements.each_of_channel(image, channel, [&](const Offsets& at) {
        dweight.add(grad(group, channel, at) * normalised(group, at));
        dbias.add(grad(group, channel, at));
      });
    }
    write_entry(problem.dweight, launch.output(1), channel, dweight.total());
    write_entry(problem.dbias, launch.output(2), channel, dbias.total());
  }

  for (int64_t group = 0; problem.size() > 0 && group < elements.groups(); ++group) {
    const auto weighted = [&](int64_t channel, const Offsets& at) {
      return grad(group, channel, at) * elements.weight(channel);
    };
    const long double offset = elements.average(group, weighted);
    const long double slope = elements.average(
        group, [&](int64_t channel, const Offsets& at) { return weighted(channel, at) * normalised(group, at); });
    elements.each_of_group(group, [&](int64_t channel, const Offsets& at) {
      elements.write(at, rstd(group) * (weighted(channel, at) - offset - normalised(group, at) * slope));
    });
  }
}

}  // namespace tilewright::reference
