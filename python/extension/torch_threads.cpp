#include "torch_threads.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

namespace tilewright::python {

TorchThreads::TorchThreads(const nb::str& library, nb::object size) : size_(std::move(size)) {
  // Never closed, as the functions are kept.
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  // A process may hold several OpenMP libraries. This is the order in which PyTorch's own calls were bound.
  const auto find = [&]<class Function>(Function& function, const char* name) {
    void* const own = handle != nullptr ? dlsym(handle, name) : nullptr;
    void* const global = dlsym(RTLD_DEFAULT, name);
    function = reinterpret_cast<Function>(own != nullptr && global != nullptr ? global : own);
  };
  find(parallel_, "GOMP_parallel");
  find(thread_number_, "omp_get_thread_num");
  find(thread_count_, "omp_get_num_threads");
}

TorchThreads::Team TorchThreads::team() const {
  constexpr int kMostThreads = 1024;
  return {*this, std::clamp(nb::cast<int>(size_()), 1, kMostThreads)};
}

void TorchThreads::Team::plan_for(PlanOptions& how) const {
  how.target = host_target();
  how.target->cores = size_;
  how.start_threads = false;
}

void TorchThreads::Team::run(int count, Job job, void* context) {
  auto work = [&] {
    const int step = threads_->thread_count_();
    for (int index = threads_->thread_number_(); index < count; index += step) job(context, index);
  };
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
  threads_->parallel_([](void* body) { (*static_cast<decltype(work)*>(body))(); }, &work,
                      static_cast<unsigned>(size_), 0);
}

std::optional<TorchThreads::Team> team_of(nb::handle backend) {
  if (!backend || backend.is_none() || !nb::isinstance<TorchThreads>(backend)) return std::nullopt;
  return nb::cast<const TorchThreads&>(backend).team();
}

void bind_torch_threads(nb::module_& module) {
  nb::class_<TorchThreads>(module, "TorchThreads")
      .def(nb::init<const nb::str&, nb::object>(), nb::arg("library"), nb::arg("size"))
      .def_prop_ro("uses_openmp", &TorchThreads::uses_openmp);
}

}  // namespace tilewright::python
