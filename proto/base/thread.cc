#include "proto/base/thread.h"

#include <pthread.h>

#include <csignal>
#include <thread>

namespace gpurun {

void StartThread(const char* name, std::function<void()> body) {
  struct SignalsBlocked {
    sigset_t before{};
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const inherited_by_the_thread;
  std::thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  thread.detach();
}

}  // namespace gpurun
