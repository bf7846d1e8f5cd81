// A team of threads that copes with a busy machine. Builds that cannot share torch's OpenMP runtime always use it.
#pragma once

namespace pdejet {

// Whether this thread's kernels run on the team even where OpenMP is there, since torch is not using its threads.
extern thread_local bool prefers_team;

// Calls task(context, i), which must not throw or call this, for each i below `count`, on up to that many threads.
void run_on_team(int count, void (*task)(const void* context, int i), const void* context);

}  // namespace pdejet
