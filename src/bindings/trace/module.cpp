// `axfuse._trace`, which loads neither LLVM nor PyTorch.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "trace/analysis/recording.h"
#include "trace/analysis/usage.h"
#include "trace/error.h"
#include "trace/load.h"
#include "trace/output/writers.h"

namespace axfuse::trace {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// Python's handle on a trace, which its events share.
struct SharedTrace {
  std::shared_ptr<const Trace> trace;
};

struct SharedEvent {
  std::shared_ptr<const Trace> trace;
  const Event* event;

  [[nodiscard]] const Track& track() const { return trace->tracks[event->track]; }
  [[nodiscard]] const Detail& detail() const { return trace->detail_of(*event); }

  [[nodiscard]] std::optional<SharedEvent> linked(const std::vector<Event>& list, int position) const {
    return position == none ? std::nullopt : std::optional(SharedEvent{trace, &list[position]});
  }
};

std::optional<int64_t> id_or_none(int64_t id) { return id == none ? std::nullopt : std::optional(id); }

void bind_error(nb::module_& module) {
  const nb::exception<TraceError> type(module, "TraceError", PyExc_RuntimeError);
  // The message has a file's name, which need not be UTF-8.
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const TraceError& error) {
      PyErr_SetObject(static_cast<PyObject*>(python_type), nb::steal(PyUnicode_DecodeFSDefault(error.what())).ptr());
    }
  };
  nb::register_exception_translator(translate, type.ptr());
}

void bind_event_work(nb::class_<SharedEvent>& type) {
  for (const DetailText& text : detail_texts) {
    type.def_prop_ro(
        text.key, [member = text.member](const SharedEvent& self) { return self.trace->texts[self.detail().*member]; });
  }
  for (const auto& [name, pipe] : {std::pair("memory_share", &Usage::memory), {"compute_share", &Usage::compute}}) {
    type.def_prop_ro(name, [pipe = pipe](const SharedEvent& self) {
      const auto usage = usage_of(*self.trace, *self.event);
      return usage ? std::optional((*usage).*pipe) : std::nullopt;
    });
  }
  type.def_prop_ro("bytes", [](const SharedEvent& self) { return self.detail().bytes; })
      .def_prop_ro("operations", [](const SharedEvent& self) { return self.detail().operations; })
      .def_prop_ro("bound",
                   [](const SharedEvent& self) {
                     const auto usage = usage_of(*self.trace, *self.event);
                     return usage ? std::optional(verdict(*usage, static_cast<double>(self.event->duration)))
                                  : std::nullopt;
                   })
      .def_prop_ro("counters", [](const SharedEvent& self) {
        std::map<std::string, double> counters;
        for (const Counter& counter : self.detail().counters) counters[self.trace->texts[counter.name]] = counter.value;
        return counters;
      });
}

void bind_event(nb::module_& module) {
  using Self = const SharedEvent&;
  nb::class_<SharedEvent> type(module, "Event");
  type.def_prop_ro("name", [](Self self) { return self.trace->texts[self.event->name]; })
      .def_prop_ro("category", [](Self self) { return self.trace->texts[self.event->category]; })
      .def_prop_ro("start_ns", [](Self self) { return self.event->start; })
      .def_prop_ro("duration_ns", [](Self self) { return self.event->duration; })
      .def_prop_ro("correlation", [](Self self) { return id_or_none(self.event->correlation); })
      .def_prop_ro("process", [](Self self) { return self.track().process; })
      .def_prop_ro("thread", [](Self self) { return self.track().thread; })
      .def_prop_ro("process_id", [](Self self) { return id_or_none(self.track().process_id); })
      .def_prop_ro("thread_id", [](Self self) { return id_or_none(self.track().thread_id); })
      .def_prop_ro("rank", [](Self self) { return id_or_none(self.track().rank); })
      .def_prop_ro("call", [](Self self) { return self.linked(self.trace->calls, self.event->call); })
      .def_prop_ro("host_range", [](Self self) { return self.linked(self.trace->host_ranges, self.event->range); })
      .def(
          "__eq__", [](Self self, Self other) { return self.event == other.event; }, nb::is_operator())
      .def("__hash__", [](Self self) { return reinterpret_cast<intptr_t>(self.event); })
      .def("__repr__", [](Self self) {
        return nb::str("Event({!r}, start_ns={}, duration_ns={})")
            .format(self.trace->texts[self.event->name], self.event->start, self.event->duration);
      });
  bind_event_work(type);
}

/// A long loop would otherwise not notice Ctrl-C.
void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Sink sink_into(nb::handle file) {
  return [file](std::string_view text) {
    check_signals();
    file.attr("write")(nb::bytes(text.data(), text.size()));
  };
}

void bind_trace(nb::module_& module) {
  using Self = const SharedTrace&;
  nb::class_<SharedTrace> type(module, "Run");
  type.def_prop_ro("format", [](Self self) { return self.trace->format; })
      .def_prop_ro("files",
                   [](Self self) {
                     return std::vector<std::filesystem::path>(self.trace->files.begin(), self.trace->files.end());
                   })
      .def_prop_ro("notes", [](Self self) { return self.trace->notes; })
      .def_prop_ro("unpaired_markers", [](Self self) { return self.trace->unpaired_markers; })
      .def("write_difference", [](Self self, Self after, nb::handle file) {
        write_difference(*self.trace, *after.trace, sink_into(file));
      });
  for (const auto& [name, list] : {std::pair("kernels", &Trace::kernels),
                                   {"host_ranges", &Trace::host_ranges},
                                   {"calls", &Trace::calls},
                                   {"other_events", &Trace::others}}) {
    type.def(name, [list = list](Self self) {
      nb::list events;
      for (const Event& event : (*self.trace).*list) events.append(SharedEvent{self.trace, &event});
      return events;
    });
  }
  for (const auto& [name, write] : {std::pair("write_perfetto", &write_perfetto),
                                    {"write_kernel_details", &write_kernel_details},
                                    {"write_kernel_statistics", &write_kernel_statistics},
                                    {"write_summary", &write_summary},
                                    {"write_advice", &write_advice},
                                    {"write_report_data", &write_report_data}}) {
    type.def(name, [write = write](Self self, nb::handle file) { write(*self.trace, sink_into(file)); });
  }
}

SharedTrace load_for_python(const std::filesystem::path& path, nb::handle progress) {
  const nb::gil_scoped_release released;
  return {std::make_shared<const Trace>(load(path.string(), [progress](int64_t done, int64_t total) {
    const nb::gil_scoped_acquire acquired;
    check_signals();
    if (!progress.is_none()) progress(done, total);
  }))};
}

SharedTrace load_recording(const std::filesystem::path& path, const nb::iterable& log,
                           std::map<double, double> bandwidths, double operations_per_second) {
  std::vector<LoggedLaunch> launches;
  for (const nb::handle entry : log) {
    LoggedLaunch& launch = launches.emplace_back();
    const auto read = [&]<typename Value>(const char* name, Value& target) {
      target = nb::cast<Value>(entry.attr(name));
    };
    read("name", launch.name);
    read("thread", launch.thread);
    read("operators", launch.operators);
    read("locations", launch.locations);
    read("reads", launch.reads);
    read("writes", launch.writes);
    read("bytes", launch.bytes);
    read("operations", launch.operations);
  }
  Trace trace = load(path.string());
  complete_recording(trace, launches, {std::move(bandwidths), operations_per_second});
  trace.files.clear();  // PyTorch's file is a temporary one
  return {std::make_shared<const Trace>(std::move(trace))};
}

}  // namespace
}  // namespace axfuse::trace

NB_MODULE(_trace, module) {
  using namespace axfuse::trace;
  bind_error(module);
  bind_event(module);
  bind_trace(module);
  module.def("load", load_for_python, "path"_a, "progress"_a.none());
  module.def("load_recording", load_recording);
}
