#include "python/interpreter.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <new>
#include <utility>
#include <vector>

namespace kjit::python {
namespace {

// The runtime logs from any thread, perhaps while the interpreter shuts down or forks. So its sink touches neither
// Python nor a lock: it stacks messages here, and the next call to return delivers them.
struct LogMessage {
  LogLevel level;
  std::string text;
  LogMessage* earlier;
};
std::atomic<LogMessage*> latest_message{nullptr};

void queue_message(LogLevel level, std::string_view text) {
  auto* message = new LogMessage{level, std::string(text), latest_message.load()};
  while (!latest_message.compare_exchange_weak(message->earlier, message)) {
  }
}

/// Runs Python's signal handlers during a wait. What one raises, such as Ctrl-C's KeyboardInterrupt, ends the wait and
/// stays pending for `set_exception`.
bool is_interrupted() {
  if (syscall(SYS_gettid) != getpid()) return false;  // Only the main thread handles signals.
  const PyGILState_STATE state = PyGILState_Ensure();
  const bool raised = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return raised;
}

Config make_config() {
  Config config = Config::from_environment();
  const Ref level = call_host("log_level", "(i)", static_cast<int>(config.log_level));
  config.log_level = static_cast<LogLevel>(to_integer(level.get()));
  config.log_sink = queue_message;
  config.cancelled = is_interrupted;
  const Ref roots = call_host("cuda_wheels", "()");
  for (Py_ssize_t index = 0; index < PyList_Size(roots.get()); ++index) {
    config.cuda_path.emplace_back(to_text(PyList_GetItem(roots.get(), index)));
  }
  return config;
}

}  // namespace

void raise(PyObject* type, const std::string& message) {
  PyErr_SetObject(type, to_python(message).get());
  throw Raised();
}

std::string take_exception_text() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw Raised();
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const std::array owned{Ref(type), Ref(value), Ref(traceback)};
  const std::string text(to_text(own(PyObject_Str(value)).get()));
  return text.substr(0, text.find('\n'));
}

std::string type_name(PyObject* object) {
  return std::string(to_text(own(PyObject_GetAttrString(own(PyObject_Type(object)).get(), "__name__")).get()));
}

Ref to_python(std::string_view text) { return own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")); }

std::string_view to_text(PyObject* object) {
  if (PyBytes_Check(object)) return {PyBytes_AsString(object), static_cast<std::size_t>(PyBytes_Size(object))};
  if (!PyUnicode_Check(object)) raise(PyExc_TypeError, "expected a str, not " + type_name(object));
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &size);
  if (text == nullptr) throw Raised();
  return {text, static_cast<std::size_t>(size)};
}

Runtime& runtime() {
  // The GIL guards this. A static's own guard would deadlock with it, since make_config runs Python code.
  static Runtime* instance = nullptr;
  if (instance == nullptr) [[unlikely]] {
    Config config = make_config();
    if (instance == nullptr) instance = new Runtime(std::move(config));
  }
  return *instance;
}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // Before 3.14, Python ends a daemon thread that wants the GIL during shutdown by unwinding its stack. That would
    // drop references without the GIL, so wait for the process to exit instead.
    while (true) pause();
  }
}

void deliver_logs() {
  if (latest_message.load(std::memory_order_relaxed) == nullptr) [[likely]]
    return;
  std::vector<std::unique_ptr<LogMessage>> messages;
  for (LogMessage* message = latest_message.exchange(nullptr); message != nullptr; message = message->earlier) {
    messages.emplace_back(message);
  }
  for (; !messages.empty(); messages.pop_back()) {
    call_host("log", "(iO)", static_cast<int>(messages.back()->level), to_python(messages.back()->text).get());
  }
}

void set_exception(const std::exception_ptr& exception) noexcept {
  if (PyErr_Occurred() != nullptr) return;  // A signal handler's, which cancelled the call.
  try {
    try {
      deliver_logs();
      std::rethrow_exception(exception);
    } catch (const Error& error) {
      raise(call_host("error_type", "(i)", static_cast<int>(error.kind())).get(), error.what());
    }
  } catch (const Raised&) {
    return;
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace kjit::python
