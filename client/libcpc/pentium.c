/* What version 1 does without a daemon: its grammar, its descriptions and its arithmetic. */
#include "client/libcpc/pentium.h"

#include <stdio.h>

#include "client/libcpc/counters.h"
#include "proto/pentium_events.h"

#define SPEC_LENGTH_MAX 1024
#define P5_PIC_SHIFT 16

/* In the order in which they are printed. */
enum field {
	FIELD_PIC,
	FIELD_CMASK,
	FIELD_UMASK,
	FIELD_NOUSER,
	FIELD_SYS,
	FIELD_NOEDGE,
	FIELD_INT,
	FIELD_INV,
	FIELD_PC,
	N_FIELDS,
};

#define FIRST_FLAG FIELD_NOUSER

struct bits {
	uint32_t mask; /* 0 if the processor lacks the field */
	bool inverted; /* the flag is the absence of the bit */
};

static const struct {
	const char *token;
	struct bits p5, p6;
} fields[N_FIELDS] = {
	[FIELD_PIC] = {"pic", {0x3f, false}, {0xff, false}},
	[FIELD_CMASK] = {"cmask", {0, false}, {0xff000000, false}},
	[FIELD_UMASK] = {"umask", {0, false}, {0xff00, false}},
	[FIELD_NOUSER] = {"nouser", {1 << 7, true}, {1 << 16, true}},
	[FIELD_SYS] = {"sys", {1 << 6, false}, {1 << 17, false}},
	[FIELD_NOEDGE] = {"noedge", {1 << 8, false}, {1 << 18, true}},
	[FIELD_INT] = {"int", {0, false}, {1 << 20, false}},
	[FIELD_INV] = {"inv", {0, false}, {1 << 23, false}},
	[FIELD_PC] = {"pc", {1 << 9, false}, {1 << 19, false}},
};

static _Atomic(cpc_errfn_t *) error_hook;

void cpc_seterrfn(cpc_errfn_t *errfn) {
	error_hook = errfn;
}

void version_1_tell(const char *function) {
	fault_tell(error_hook, "libcpc", function);
}

static struct bits bits_of(int cpuver, enum field field, unsigned pic) {
	struct bits bits = is_p6(cpuver) ? fields[field].p6 : fields[field].p5;
	if (!is_p6(cpuver))
		bits.mask <<= P5_PIC_SHIFT * pic;
	return bits;
}

static unsigned get_field(const cpc_event_t *event, enum field field, unsigned pic) {
	struct bits bits = bits_of(event->ce_cpuver, field, pic);
	uint32_t word = event->ce_pes[is_p6(event->ce_cpuver) ? pic : 0];
	return bits.mask ? ((bits.inverted ? ~word : word) & bits.mask) >> next_bit(bits.mask, 0) : 0;
}

static void set_field(cpc_event_t *event, enum field field, unsigned pic, unsigned value) {
	struct bits bits = bits_of(event->ce_cpuver, field, pic);
	uint32_t *word = &event->ce_pes[is_p6(event->ce_cpuver) ? pic : 0];
	if (bits.mask)
		*word = (*word & ~bits.mask) | (bits.inverted ? !value : value) << next_bit(bits.mask, 0);
}

const char *pentium_event_name(int cpuver, unsigned pic, unsigned code) {
	static const enum pentium_model models[] = {PENTIUM_P5, PENTIUM_P5_MMX, PENTIUM_P6, PENTIUM_P6_MMX};
	for (const struct legacy_event *event = pentium_events; is_pentium(cpuver) && event->name; event++)
		if (event->code == code && event->lineages & models[cpuver - CPC_PENTIUM] &&
		    (!event->pics || event->pics & BIT(pic)))
			return event->name;
	return NULL;
}

struct parser {
	cpc_event_t *event;
	bool given[FIRST_FLAG][PENTIUM_PICS];
};

static bool find_code(int cpuver, unsigned pic, const char *name, uint64_t *code) {
	for (*code = 0; *code < PENTIUM_CODES; ++*code) {
		const char *known = pentium_event_name(cpuver, pic, (unsigned)*code);
		if (known && strcmp(known, name) == 0)
			return true;
	}
	return false;
}

static int take_value(struct parser *parser, enum field field, unsigned pic, const char *text) {
	int cpuver = parser->event->ce_cpuver;
	const char *token = fields[field].token;
	if (!text)
		return fault(EINVAL, 0, "%s%u needs a value, after '='", token, pic);
	if (parser->given[field][pic])
		return fault(EINVAL, 0, "%s%u is given twice; keep one", token, pic);
	uint64_t value, largest = low_bits(count_bits(bits_of(cpuver, field, pic).mask));
	bool valid = parse_c_integer(text, &value) && value <= largest;
	if (field == FIELD_PIC && !valid && !find_code(cpuver, pic, text, &value))
		return fault(EINVAL, 0, "pic%u cannot count '%.64s'; give one of its names, or a code from 0 to %" PRIu64, pic,
		             text, largest);
	if (field != FIELD_PIC && !valid)
		return fault(EINVAL, 0, "'%.64s' is not a value for %s%u; give a number from 0 to %" PRIu64, text, token, pic,
		             largest);
	set_field(parser->event, field, pic, (unsigned)value);
	parser->given[field][pic] = true;
	return 0;
}

/* The PICs that a token of this field applies to; 0 if it is another token. */
static unsigned match_field(int cpuver, enum field field, const char *token, size_t length) {
	size_t stem = strlen(fields[field].token);
	if (!bits_of(cpuver, field, 0).mask || length < stem || strncmp(token, fields[field].token, stem) != 0)
		return 0;
	if (length == stem)
		return field >= FIRST_FLAG ? 0x3 : 0;
	return length > stem + 1 ? 0 : token[stem] == '0' ? 0x1 : token[stem] == '1' ? 0x2 : 0;
}

static int take_token(struct parser *parser, const char *token) {
	size_t length = strcspn(token, "=");
	const char *value = token[length] ? token + length + 1 : NULL;
	for (enum field field = 0; field < N_FIELDS; field++) {
		unsigned pics = match_field(parser->event->ce_cpuver, field, token, length);
		if (!pics)
			continue;
		if (field < FIRST_FLAG)
			return take_value(parser, field, next_bit(pics, 0), value);
		if (value)
			return fault(EINVAL, 0, "%.*s is a flag, and takes no value", (int)length, token);
		FOR_EACH_BIT (pic, pics)
			set_field(parser->event, field, pic, 1);
		return 0;
	}
	for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
		if (!parser->given[FIELD_PIC][pic])
			return take_value(parser, FIELD_PIC, pic, token);
	return fault(EINVAL, 0, "'%.64s' is not part of the grammar: %s", token, cpc_getusage(parser->event->ce_cpuver));
}

static int take_tokens(struct parser *parser, const char *spec) {
	char copy[SPEC_LENGTH_MAX + 1];
	size_t length = strnlen(spec, sizeof(copy));
	if (length == sizeof(copy))
		return fault(EINVAL, 0, "a spec has at most %d characters", SPEC_LENGTH_MAX);
	memcpy(copy, spec, length + 1);
	int r = 0;
	for (char *rest = copy; r == 0 && rest && *rest;)
		r = take_token(parser, strsep(&rest, ","));
	return r;
}

int cpc_strtoevent(int cpuver, const char *spec, cpc_event_t *event) {
	memset(event, 0, sizeof(*event));
	event->ce_cpuver = cpuver;
	if (!spec || !is_pentium(cpuver))
		return 1;
	for (enum field field = FIRST_FLAG; field < N_FIELDS; field++)
		for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
			set_field(event, field, pic, 0);

	struct parser parser = {.event = event};
	int n_faults = 0;
	if (take_tokens(&parser, spec) < 0) {
		version_1_tell(__func__);
		n_faults++;
	}
	if (!parser.given[FIELD_PIC][0] || !parser.given[FIELD_PIC][1]) {
		fault_record(0, "two events are needed, one for pic0 and one for pic1");
		version_1_tell(__func__);
		n_faults++;
	}
	return n_faults;
}

static void name_event(const cpc_event_t *event, unsigned pic, char *text, size_t size) {
	unsigned code = get_field(event, FIELD_PIC, pic);
	const char *name = pentium_event_name(event->ce_cpuver, pic, code);
	if (name)
		snprintf(text, size, "%s", name);
	else
		snprintf(text, size, "0x%x", code);
}

/* On the P5, the bit for noedge means nothing on a PIC that counts in neither mode. */
static unsigned shown_field(const cpc_event_t *event, enum field field, unsigned pic) {
	bool off = get_field(event, FIELD_NOUSER, pic) && !get_field(event, FIELD_SYS, pic);
	return field == FIELD_NOEDGE && off && !is_p6(event->ce_cpuver) ? 0 : get_field(event, field, pic);
}

char *cpc_eventtostr(cpc_event_t *event) {
	char *text = NULL, names[PENTIUM_PICS][32];
	size_t size;
	FILE *out = is_pentium(event->ce_cpuver) ? open_memstream(&text, &size) : NULL;
	if (!out)
		return NULL;
	for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
		name_event(event, pic, names[pic], sizeof(names[pic]));
	fprintf(out, "pic0=%s,pic1=%s", names[0], names[1]);
	for (enum field field = FIELD_CMASK; field < N_FIELDS; field++) {
		unsigned values[] = {shown_field(event, field, 0), shown_field(event, field, 1)};
		if (field >= FIRST_FLAG && values[0] && values[1]) {
			fprintf(out, ",%s", fields[field].token);
			continue;
		}
		for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
			if (values[pic])
				fprintf(out, field < FIRST_FLAG ? ",%s%u=0x%x" : ",%s%u", fields[field].token, pic, values[pic]);
	}
	if (fclose(out) == 0)
		return text;
	free(text);
	return NULL;
}

void pentium_request(const cpc_event_t *event, unsigned pic, struct pentium_request *out) {
	static const enum field p6_order[] = {FIELD_INT, FIELD_CMASK, FIELD_UMASK, FIELD_INV, FIELD_PC, FIELD_NOEDGE};
	static const enum field p5_order[] = {FIELD_NOEDGE, FIELD_PC};
	bool p6 = is_p6(event->ce_cpuver);
	*out = (struct pentium_request){.attrs = {{"picnum", pic}}, .n_attrs = 1};
	name_event(event, pic, out->event, sizeof(out->event));
	out->flags = (get_field(event, FIELD_NOUSER, pic) ? 0 : CPC_COUNT_USER) |
	             (get_field(event, FIELD_SYS, pic) ? CPC_COUNT_SYSTEM : 0);
	for (size_t i = 0; i < (p6 ? ARRAY_SIZE(p6_order) : ARRAY_SIZE(p5_order)); i++) {
		enum field field = p6 ? p6_order[i] : p5_order[i];
		unsigned value = shown_field(event, field, pic);
		if (value)
			out->attrs[out->n_attrs++] = (cpc_attr_t){(char *)fields[field].token, value};
	}
}

uint_t cpc_version(uint_t ver) {
	return ver == CPC_VER_NONE || ver == CPC_VER_CURRENT ? CPC_VER_CURRENT
	       : ver == CPC_VER_1                            ? CPC_VER_1
	                                                     : CPC_VER_NONE;
}

const char *cpc_getcciname(int cpuver) {
	static const char *const names[] = {"Pentium", "Pentium with MMX", "Pentium Pro, Pentium II",
	                                    "Pentium Pro with MMX, Pentium II"};
	return is_pentium(cpuver) ? names[cpuver - CPC_PENTIUM] : NULL;
}

const char *cpc_getcpuref(int cpuver) {
	return is_pentium(cpuver) ? "See the Intel Architecture Software Developer's Manual, Volume 3, on performance "
	                            "monitoring events."
	                          : NULL;
}

#define COMMON_USAGE "pic0=<event0>,pic1=<event1> [,sys[0|1]] [,nouser[0|1]] [,noedge[0|1]] [,pc[0|1]]"

const char *cpc_getusage(int cpuver) {
	if (is_p6(cpuver))
		return COMMON_USAGE " [,int[0|1]] [,inv[0|1]] [,cmask<0|1>=<number>] [,umask<0|1>=<number>]";
	return is_pentium(cpuver) ? COMMON_USAGE : NULL;
}

uint_t cpc_getnpic(int cpuver) {
	return is_pentium(cpuver) ? PENTIUM_PICS : 0;
}

void cpc_walk_names(int cpuver, int regno, void *arg,
                    void (*action)(void *arg, int regno, const char *name, uint8_t bits)) {
	if (regno < 0 || (uint_t)regno >= cpc_getnpic(cpuver))
		return;
	for (unsigned code = 0; code < PENTIUM_CODES; code++) {
		const char *name = pentium_event_name(cpuver, (unsigned)regno, code);
		if (name)
			action(arg, regno, name, (uint8_t)code);
	}
}

void cpc_event_accum(cpc_event_t *accum, cpc_event_t *event) {
	if (event->ce_hrt > accum->ce_hrt)
		accum->ce_hrt = event->ce_hrt;
	accum->ce_tsc += event->ce_tsc;
	for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
		accum->ce_pic[pic] += event->ce_pic[pic];
}

void cpc_event_diff(cpc_event_t *diff, cpc_event_t *left, cpc_event_t *right) {
	diff->ce_hrt = left->ce_hrt;
	diff->ce_tsc = left->ce_tsc - right->ce_tsc;
	for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
		diff->ce_pic[pic] = left->ce_pic[pic] - right->ce_pic[pic];
}
