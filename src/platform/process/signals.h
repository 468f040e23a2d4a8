#pragma once

#include <initializer_list>
#include <memory>

namespace lamina::platform {

enum class Signal {
  kInterrupt,
  kTerminate,
  kKill,
  kAlarm,
  kUser,
  kChildEnded,
  kBrokenPipe,
  kFileTooLarge,
};

void SendSignal(int process, Signal signal);

bool IsIgnored(Signal signal);
void IgnoreSignal(Signal signal);
void UseDefaultAction(Signal signal);

// What becomes of a system call that was waiting when the signal came.
enum class WaitingCall { kResumes, kFails };
void HandleSignal(Signal signal, void (*handler)(int), WaitingCall waiting_call);

void BlockSignal(Signal signal);
void UnblockSignal(Signal signal);

// Lets a blocked signal in while it waits, so that none can slip in just before. Gives whether
// `descriptor` has input. With -1 for it, only the signal ends the wait.
bool WaitForInputOrSignal(int descriptor, Signal signal);

// Raises kAlarm at this interval from now on. 0 ends that.
void SetAlarmInterval(double seconds);

// Puts the present actions of some signals back when it ends.
class SavedSignalActions {
 public:
  SavedSignalActions(std::initializer_list<Signal> signals);
  ~SavedSignalActions();

 private:
  struct Actions;
  std::unique_ptr<Actions> actions_;
};

}  // namespace lamina::platform
