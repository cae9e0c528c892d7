/* AMD from K8 to Zen 4: core, L3 and data-fabric counters. */
#include <errno.h>

#include "tests/model/model.h"

#define LEGACY_SELECT 0xc0010000
#define LEGACY_COUNTER 0xc0010004
#define CORE_PAIRS 0xc0010200 /* select, counter, select, counter... */
#define L3_PAIRS 0xc0010230
#define FABRIC_PAIRS 0xc0010240
#define GLOBAL_STATUS 0xc0000300
#define GLOBAL_CONTROL 0xc0000301
#define GLOBAL_STATUS_CLEAR 0xc0000302

#define HIGH_CODE_BITS UINT64_C(0xf00000000)
#define GUEST_ONLY BIT(40)
#define HOST_ONLY BIT(41)
#define PAIRED_CODE 0x003
#define MERGE_CODE 0xfff

struct place {
	enum bank bank;
	unsigned index;
	bool is_select;
	struct pic *pic; /* NULL: the address is not that of a PIC */
};

static struct place locate(struct cpu *cpu, uint32_t address) {
	const struct processor *processor = machine.processor;
	unsigned i;
	if (in_range(address, LEGACY_SELECT, 1, 4, &i) || in_range(address, LEGACY_COUNTER, 1, 4, &i))
		return (struct place){BANK_CORE, i, address < LEGACY_COUNTER, &cpu->pics[i]};
	if (cpu->type->general_pics == 6 && in_range(address, CORE_PAIRS, 1, 12, &i))
		return (struct place){BANK_CORE, i / 2, i % 2 == 0, &cpu->pics[i / 2]};
	if (in_range(address, L3_PAIRS, 1, 2 * processor->l3_pics, &i))
		return (struct place){BANK_L3, i / 2, i % 2 == 0, &cpu->l3[i / 2]};
	if (in_range(address, FABRIC_PAIRS, 1, 2 * processor->fabric_pics, &i))
		return (struct place){BANK_FABRIC, i / 2, i % 2 == 0, &cpu->fabric[i / 2]};
	return (struct place){0};
}

static bool has_global_registers(void) {
	return machine.processor->version == 2;
}

static unsigned event_code(uint64_t select) {
	return (unsigned)((select & 0xff) | (select & HIGH_CODE_BITS) >> 24);
}

static bool runs(const struct pic *pic, unsigned code) {
	return pic->select & SELECT_ENABLE && event_code(pic->select) == code;
}

static uint64_t l3_filter_bits(void) {
	return machine.processor->family < 0x19 ? UINT64_C(0xff0f000000000000) : UINT64_C(0x0307dc0000000000);
}

static uint64_t valid_select_bits(enum bank bank) {
	unsigned family = machine.processor->family;
	uint64_t shared = 0xffff | SELECT_ENABLE;
	if (bank == BANK_L3)
		return shared | l3_filter_bits();
	if (bank == BANK_FABRIC && has_global_registers())
		return shared | UINT64_C(0x3f0f000000);
	if (bank == BANK_FABRIC)
		return shared | HIGH_CODE_BITS | (family >= 0x17 ? BIT(59) | BIT(60) : 0);
	uint64_t core = low_bits(32) & ~SELECT_ANY_THREAD & ~(family > 0x10 ? SELECT_PIN : 0);
	return family == 0xf ? core : core | HIGH_CODE_BITS | GUEST_ONLY | HOST_ONLY;
}

static unsigned family_15h_pics(uint64_t select) {
	static const struct {
		unsigned pics;
		unsigned codes[8]; /* 0 ends the list */
	} exceptions[] = {
		{0x08, {0x003, 0x00b, 0x00d, 0x02d}},
		{0x07, {0x023, 0x031, 0x043, 0x045, 0x046, 0x054, 0x055}},
		{0x09, {0x02e}},
		{0x38, {0x1c0}},
		{0x01, {0x08f, 0x187, 0x188}},
		{0x3f, {0x0db, 0x0dc, 0x0dd, 0x0de, 0x0df, 0x1d6, 0x1d8}},
	};
	unsigned code = event_code(select), umask = select >> 8 & 0xff, row = code >> 4 & 0xf;
	if (code == 0x031 && count_bits(umask) > 1)
		return 0;
	if ((code == 0x000 && umask & 0x0f && umask & 0xf0) || (code == 0x004 && count_bits(umask) > 1))
		return 0x08;
	for (size_t i = 0; i < ARRAY_SIZE(exceptions); i++)
		for (const unsigned *listed = exceptions[i].codes; *listed; listed++)
			if (*listed == code)
				return exceptions[i].pics;
	if (row <= 0x1)
		return 0x38;
	if (row <= 0x5 || row == 0xc)
		return 0x3f;
	return row <= 0x9 || row == 0xd ? 0x07 : 0;
}

/* Why the enabled core PIC counts nothing of use, or NULL. */
static const char *misplacement(const struct cpu *cpu, unsigned index) {
	const struct pic *pic = &cpu->pics[index];
	unsigned family = machine.processor->family;
	if (family == 0x15 && !(family_15h_pics(pic->select) & BIT(index)))
		return "cannot count this event";
	if (family >= 0x17 && runs(pic, PAIRED_CODE) && (index % 2 || !runs(pic + 1, MERGE_CODE)))
		return "runs the paired event without the merge event on the odd PIC after it";
	return NULL;
}

static bool runs_northbridge_event(const struct pic *pic) {
	return machine.processor->family <= 0x10 && pic->select & SELECT_ENABLE && (pic->select & 0xe0) == 0xe0;
}

static void check_core_selects(const struct cpu *cpu, unsigned written) {
	for (unsigned i = 0; i < cpu->type->general_pics; i++)
		if (cpu->pics[i].select & SELECT_ENABLE && misplacement(cpu, i))
			careless("PIC %u %s", i, misplacement(cpu, i));
	if (!runs_northbridge_event(&cpu->pics[written]))
		return;
	FOR_EACH_CPU (number, &machine.numbers) {
		const struct cpu *other = machine.cpus[number];
		if (other != cpu && other->fabric == cpu->fabric && runs_northbridge_event(&other->pics[written]))
			careless("CPU %u runs a northbridge event on the same PIC", number);
	}
}

static int amd_read(struct cpu *cpu, uint32_t address, uint64_t *value) {
	struct place place = locate(cpu, address);
	if (place.pic)
		*value = place.is_select ? place.pic->select : pic_read(cpu, place.pic);
	else if (has_global_registers() && address == GLOBAL_CONTROL)
		*value = cpu->global_control;
	else if (has_global_registers() && address == GLOBAL_STATUS)
		*value = cpu->global_status;
	else
		return -EIO;
	return 0;
}

static int amd_write(struct cpu *cpu, uint32_t address, uint64_t value) {
	if (has_global_registers() && address == GLOBAL_CONTROL)
		return write_masked(&cpu->global_control, value, cpu_pic_mask(cpu));
	if (has_global_registers() && address == GLOBAL_STATUS_CLEAR)
		return clear_overflows(cpu, value);
	struct place place = locate(cpu, address);
	if (!place.pic)
		return no_such_register();
	if (place.pic->select & SELECT_ENABLE && place.pic->writer != cpu->number && !place.pic->foreign &&
	    !machine.cpus[place.pic->writer]->offline)
		careless("this shared PIC is in use through CPU %u", place.pic->writer);
	if (!place.is_select)
		return pic_write_counter(cpu, place.pic, value);
	int result = pic_write_select(cpu, place.pic, value, valid_select_bits(place.bank));
	if (place.bank == BANK_CORE)
		check_core_selects(cpu, place.index);
	return result;
}

static struct source amd_source(const struct cpu *cpu, unsigned index) {
	const struct pic *pic = &cpu->pics[index];
	if (!(pic->select & SELECT_ENABLE) || (has_global_registers() && !(cpu->global_control & BIT(index))) ||
	    (pic->select & (GUEST_ONLY | HOST_ONLY)) == GUEST_ONLY || misplacement(cpu, index))
		return (struct source){0};
	return select_source(pic->select & ~(GUEST_ONLY | HOST_ONLY));
}

struct source amd_shared_source(enum bank bank, const struct pic *pic) {
	uint64_t filter = bank == BANK_L3 ? l3_filter_bits() : 0;
	uint64_t everything = machine.processor->family < 0x19 ? filter : filter & UINT64_C(0x0300c00000000000);
	/* A filter that leaves out any slice or thread counts nothing here, so that an empty one is noticed. */
	if (!(pic->select & SELECT_ENABLE) || (pic->select & everything) != everything)
		return (struct source){0};
	return (struct source){.bank = bank, .modes = BOTH_MODES, .config = pic->select & ~(filter | SELECT_ENABLE)};
}

static void amd_seize(struct cpu *cpu, unsigned index) {
	cpu->pics[index].select = 0x76 | SELECT_USER | SELECT_KERNEL | SELECT_INTERRUPT | SELECT_ENABLE;
	cpu->global_control |= BIT(index);
}

const struct layout amd_layout = {amd_read, amd_write, amd_source, amd_seize};
