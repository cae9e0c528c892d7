/* Times libcpcd's calls beside their floors and peers, and beside each other. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#if HAVE_PAPI
#include <papi.h>
#endif

#include "client/libcpcd/cpcd.h"
#include "tests/bench/bare.h"
#include "tests/bench/probe.h"
#include "tests/bench/race.h"

#define PACE_US 200
#define BYSTANDER_SAMPLES_MAX 1000000

/* Clients of one daemon that want the same thing, and call in turn. */
struct crowd {
	const char *target;
	unsigned flags;
	struct cpcd_set *set;
	struct cpcd_buf *buf;
	struct member {
		struct cpcd_client *client;
		struct cpcd_binding *binding;
	} * members;
	size_t n_members;
	size_t next;
};

static void check(int result) {
	if (result < 0)
		errx(EXIT_FAILURE, "%s", cpcd_last_error());
}

static struct crowd crowd_connect(const char *socket, int n_members, const char *target, const char *events,
                                  unsigned flags) {
	struct crowd crowd = {.target = target, .flags = flags, .n_members = (size_t)n_members};
	check(cpcd_set_new(events, &crowd.set));
	check(cpcd_buf_new(crowd.set, &crowd.buf));
	if (!(crowd.members = calloc(crowd.n_members, sizeof(*crowd.members))))
		err(EXIT_FAILURE, "calloc");
	for (size_t i = 0; i < crowd.n_members; i++)
		check(cpcd_connect(socket, &crowd.members[i].client));
	return crowd;
}

/* From SOCKET CLIENTS TARGET EVENTS. */
static struct crowd crowd_of_arguments(char **arguments) {
	return crowd_connect(arguments[0], number(arguments[1]), arguments[2], arguments[3], CPCD_BIND_NO_DIRECT);
}

static void crowd_leave(struct crowd *crowd) {
	for (size_t i = 0; i < crowd->n_members; i++) {
		cpcd_release(crowd->members[i].binding);
		cpcd_disconnect(crowd->members[i].client);
	}
	cpcd_buf_free(crowd->buf);
	cpcd_set_free(crowd->set);
	free(crowd->members);
}

static struct member *next_member(struct crowd *crowd) {
	if (++crowd->next >= crowd->n_members)
		crowd->next = 0;
	return &crowd->members[crowd->next];
}

static struct cpcd_binding *bind_member(const struct crowd *crowd, const struct member *member) {
	struct cpcd_binding *binding = NULL;
	const char *cpus = strcmp(crowd->target, "all") ? crowd->target : NULL;
	if (!strcmp(crowd->target, "thread"))
		check(cpcd_bind_this_thread(member->client, crowd->set, crowd->flags, &binding));
	else if (crowd->target[0] == '/')
		check(cpcd_bind_cgroup(member->client, crowd->set, crowd->target, crowd->flags, &binding));
	else
		check(cpcd_bind_cpus(member->client, crowd->set, cpus, crowd->flags, &binding));
	return binding;
}

static void crowd_bind(struct crowd *crowd) {
	for (size_t i = 0; i < crowd->n_members; i++)
		crowd->members[i].binding = bind_member(crowd, &crowd->members[i]);
}

static void sample(void *context) {
	struct crowd *crowd = context;
	check(cpcd_sample(next_member(crowd)->binding, crowd->buf));
}

static void bind_sample_release(void *context) {
	struct crowd *crowd = context;
	struct cpcd_binding *binding = bind_member(crowd, next_member(crowd));
	check(cpcd_sample(binding, crowd->buf));
	cpcd_release(binding);
}

static void read_bare(void *group) {
	bare_group_read(group);
}

static void sample_bare(void *server) {
	bare_server_call(server, BARE_READ);
}

static void bind_sample_release_bare(void *server) {
	bare_server_call(server, BARE_OPEN);
	bare_server_call(server, BARE_NOTHING);
	bare_server_call(server, BARE_CLOSE);
}

#if HAVE_PAPI
static void read_papi(void *event_set) {
	long long values[N_BARE_EVENTS];
	if (PAPI_read(*(int *)event_set, values) != PAPI_OK)
		errx(EXIT_FAILURE, "PAPI_read failed");
}

static bool start_papi(struct runner *runner) {
	static const char *const names[N_BARE_EVENTS] = {"perf::CPU-CLOCK", "perf::PAGE-FAULTS", "perf::CONTEXT-SWITCHES",
	                                                 "perf::CPU-MIGRATIONS"};
	static int event_set = PAPI_NULL;
	bool works = PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT && PAPI_create_eventset(&event_set) == PAPI_OK;
	for (size_t i = 0; works && i < N_BARE_EVENTS; i++)
		works = PAPI_add_named_event(event_set, names[i]) == PAPI_OK;
	*runner = (struct runner){"papi", read_papi, &event_set};
	return works && PAPI_start(event_set) == PAPI_OK;
}
#endif

void race_direct(char **arguments) {
	struct crowd crowd = crowd_connect(NULL, 1, "thread", BARE_EVENTS, 0);
	crowd_bind(&crowd);
	if (!cpcd_binding_is_direct(crowd.members[0].binding))
		errx(EXIT_FAILURE, "the daemon passed no counters");
	struct bare_group group = bare_group_open(0, -1);
	struct runner runners[3] = {{"cpcd", sample, &crowd}, {"floor", read_bare, &group}};
	size_t n_runners = 2;
#if HAVE_PAPI
	n_runners += start_papi(&runners[2]);
#endif
	race(runners, n_runners, number(arguments[0]));
	bare_group_close(&group);
	crowd_leave(&crowd);
}

void race_replies(char **arguments) {
	int counted_cpu = number(arguments[2]);
	struct bare_server server = bare_server_start(number(arguments[1]), counted_cpu);
	struct crowd crowd =
		crowd_connect(NULL, 1, counted_cpu < 0 ? "thread" : arguments[2], BARE_EVENTS, CPCD_BIND_NO_DIRECT);
	crowd_bind(&crowd);
	bare_server_call(&server, BARE_OPEN);
	race((struct runner[]){{"cpcd", sample, &crowd}, {"floor", sample_bare, &server}}, 2, number(arguments[0]));
	crowd_leave(&crowd);
	bare_server_stop(&server);
}

void race_lifetimes(char **arguments) {
	struct bare_server server = bare_server_start(number(arguments[1]), -1);
	struct crowd asking = crowd_connect(NULL, 1, "thread", BARE_EVENTS, CPCD_BIND_NO_DIRECT);
	struct crowd direct = crowd_connect(NULL, 1, "thread", BARE_EVENTS, 0);
	const struct runner runners[] = {
		{"cpcd", bind_sample_release, &asking},
		{"direct", bind_sample_release, &direct},
		{"floor", bind_sample_release_bare, &server},
	};
	race(runners, ARRAY_SIZE(runners), number(arguments[0]));
	crowd_leave(&asking);
	crowd_leave(&direct);
	bare_server_stop(&server);
}

/* The runners are named by their place among the arguments. */
static void race_crowds(char **arguments, void (*step)(void *crowd)) {
	static const char *const names[RUNNERS_MAX] = {"0", "1", "2", "3"};
	struct crowd crowds[RUNNERS_MAX];
	struct runner runners[RUNNERS_MAX];
	size_t n = 0;
	for (char **own = arguments + 1; n < RUNNERS_MAX && own[0] && own[1] && own[2] && own[3]; own += 4, n++) {
		crowds[n] = crowd_of_arguments(own);
		runners[n] = (struct runner){names[n], step, &crowds[n]};
		if (step == sample)
			crowd_bind(&crowds[n]);
	}
	race(runners, n, number(arguments[0]));
	while (n--)
		crowd_leave(&crowds[n]);
}

void race_samples(char **arguments) {
	race_crowds(arguments, sample);
}

void race_binds(char **arguments) {
	race_crowds(arguments, bind_sample_release);
}

static double time_paced_sample(struct crowd *crowd) {
	usleep(PACE_US);
	uint64_t start_ns = monotonic_ns();
	sample(crowd);
	return (double)(monotonic_ns() - start_ns);
}

void time_paced_samples(char **arguments) {
	int n_samples = number(arguments[0]);
	double *times_ns = new_times(n_samples);
	struct crowd crowd = crowd_of_arguments(arguments + 1);
	crowd_bind(&crowd);
	for (int i = 0; i < n_samples; i++)
		times_ns[i] = time_paced_sample(&crowd);
	print_times("cpcd", times_ns, n_samples);
	free(times_ns);
	crowd_leave(&crowd);
}

/* Samples until standard input ends. An empty line says that it has begun. */
void time_bystander(char **arguments) {
	struct crowd crowd = crowd_of_arguments(arguments);
	double *times_ns = new_times(BYSTANDER_SAMPLES_MAX);
	int n_samples = 0;
	crowd_bind(&crowd);
	puts("");
	fflush(stdout);
	while (n_samples < BYSTANDER_SAMPLES_MAX && !poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0))
		times_ns[n_samples++] = time_paced_sample(&crowd);
	print_times("cpcd", times_ns, n_samples);
	free(times_ns);
	crowd_leave(&crowd);
}
