#include "client/cpcctl/output/loss.h"

#include "proto/cause.h"
#include "proto/util/must.h"

static const char *const meanings[CAUSE_LIMIT] = {
	[CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC] =
		"a task ran a set-id or unreadable program, where the kernel stops counting it; count its cgroup with -G",
	[CPCD__CAUSE__CAUSE_LOST_RECORDS] = "the kernel did not tell cpcd of some switch, fork, exec or move; try again",
	[CPCD__CAUSE__CAUSE_CPU_OFFLINE] = "a CPU went offline or came online, and was not counted for a while",
	[CPCD__CAUSE__CAUSE_TABLE_FULL] = "more tasks or cgroups ran than cpcd could tell apart; try again when fewer do",
	[CPCD__CAUSE__CAUSE_MISSED_THREAD] =
		"a thread of the target may have had no counters; try again, or count the program from its start",
	[CPCD__CAUSE__CAUSE_UNKNOWN_CGROUP] = "cpcd could not place a cgroup in its tree; see the daemon's log",
	[CPCD__CAUSE__CAUSE_NO_COUNTER] =
		"a counter could not be had or read, for a while or on some CPU; see 'cpcctl status' and the daemon's log",
	[CPCD__CAUSE__CAUSE_PIC_TAKEN] = "another program took, stopped or overwrote a PIC; see 'cpcctl info'",
	[CPCD__CAUSE__CAUSE_LATE_READ] = "cpcd was held up for so long that a PIC may have wrapped; try again",
};

char *loss_note(unsigned cause) {
	char *note = NULL;
	append_text(&note, "", "an unknown part of the counts may be missing (%s): %s", cause_name(cause),
	            meanings[cause] ? meanings[cause] : "the daemon's cpcd.proto explains this cause");
	return note;
}
