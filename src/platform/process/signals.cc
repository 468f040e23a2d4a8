#include "platform/process/signals.h"

#include <poll.h>
#include <sys/time.h>

#include <array>
#include <cmath>
#include <csignal>
#include <utility>
#include <vector>

namespace lamina::platform {
namespace {

int NumberOf(Signal signal) {
  constexpr std::array kNumbers = {SIGINT,  SIGTERM, SIGKILL, SIGALRM,
                                   SIGUSR1, SIGCHLD, SIGPIPE, SIGXFSZ};
  return kNumbers[static_cast<size_t>(signal)];
}

struct sigaction ActionOf(Signal signal) {
  struct sigaction action {};
  sigaction(NumberOf(signal), nullptr, &action);
  return action;
}

void ChangeMask(int how, Signal signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, NumberOf(signal));
  pthread_sigmask(how, &set, nullptr);
}

}  // namespace

void SendSignal(int process, Signal signal) {
  if (process > 0) kill(process, NumberOf(signal));  // Other numbers stand for whole groups.
}

bool IsIgnored(Signal signal) { return ActionOf(signal).sa_handler == SIG_IGN; }
void IgnoreSignal(Signal signal) { std::signal(NumberOf(signal), SIG_IGN); }
void UseDefaultAction(Signal signal) { std::signal(NumberOf(signal), SIG_DFL); }

void HandleSignal(Signal signal, void (*handler)(int), WaitingCall waiting_call) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = waiting_call == WaitingCall::kResumes ? SA_RESTART : 0;
  sigaction(NumberOf(signal), &action, nullptr);
}

void BlockSignal(Signal signal) { ChangeMask(SIG_BLOCK, signal); }
void UnblockSignal(Signal signal) { ChangeMask(SIG_UNBLOCK, signal); }

bool WaitForInputOrSignal(int descriptor, Signal signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  sigdelset(&mask, NumberOf(signal));
  pollfd request{descriptor, POLLIN};
  return ppoll(&request, 1, nullptr, &mask) > 0;
}

void SetAlarmInterval(double seconds) {
  const timeval interval{static_cast<time_t>(seconds),
                         static_cast<suseconds_t>(std::fmod(seconds, 1) * 1e6)};
  const itimerval timer{interval, interval};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

struct SavedSignalActions::Actions {
  std::vector<std::pair<Signal, struct sigaction>> list;
};

SavedSignalActions::SavedSignalActions(std::initializer_list<Signal> signals)
    : actions_(std::make_unique<Actions>()) {
  for (const Signal signal : signals) actions_->list.emplace_back(signal, ActionOf(signal));
}

SavedSignalActions::~SavedSignalActions() {
  for (const auto& [signal, action] : actions_->list) sigaction(NumberOf(signal), &action, nullptr);
}

}  // namespace lamina::platform
