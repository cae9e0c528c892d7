#include "pcbe/msr/programming.h"

#include "pcbe/msr/diagnosis.h"
#include "pcbe/msr/registers.h"

/* A frame as register values. */
struct setting {
	uint64_t pics;
	uint64_t pairs;
	uint64_t controls[PIC_LIMIT];
	uint64_t extras[EXTRA_LIMIT]; /* 0: not used */
};

static uint64_t with_second_pics(uint64_t pairs) {
	return pairs | pairs << 1;
}

static struct register_field extra_field(const struct msr_bank *bank, unsigned extra) {
	return (struct register_field){bank->pmu->model->extras[extra].address, UINT64_MAX};
}

static unsigned extras_of(const struct msr_bank *bank, unsigned pic, uint64_t control) {
	return pic < FIXED_PIC_BASE ? layout_extras_of(bank->pmu, control) : 0;
}

static struct register_field gates_of(const struct msr_bank *bank, uint64_t pics) {
	struct register_field gates = {layout_gate(bank->pmu, 0).address, 0};
	FOR_EACH_BIT (pic, pics)
		gates.mask |= layout_gate(bank->pmu, pic).mask;
	return gates;
}

static bool gate_is_open(const struct msr_bank *bank, struct registers *registers, unsigned pic) {
	struct register_field gate = layout_gate(bank->pmu, pic);
	return registers_get(registers, gate) == gate.mask;
}

/* A closed global gate frees nothing: perf closes them all whenever it pauses. The P6's gate is its enable bit. */
static bool is_foreign(const struct msr_bank *bank, struct registers *registers, unsigned pic) {
	struct register_field control = layout_control(bank->pmu, pic);
	return registers_get(registers, control) & layout_enable_bits(bank->pmu, pic) &&
	       !registers_hold_claim(registers, control, &bank->claims->pics[pic]) &&
	       (bank->pmu->model->style != CONTROL_P6 || gate_is_open(bank, registers, pic));
}

static unsigned foreign_extras(const struct msr_bank *bank, struct registers *registers) {
	unsigned extras = 0;
	FOR_EACH_BIT (pic, bank->pmu->pics & GENERAL_PICS)
		if (is_foreign(bank, registers, pic))
			extras |= extras_of(bank, pic, registers_get(registers, layout_control(bank->pmu, pic)));
	return extras;
}

static uint64_t claimed_pics(const struct msr_bank *bank) {
	uint64_t pics = 0;
	FOR_EACH_BIT (pic, bank->pmu->pics)
		pics |= claim_stands(&bank->claims->pics[pic]) ? BIT(pic) : 0;
	return pics;
}

static int refuse_fault(struct msr_bank *bank, const struct fault *fault, struct refusal *refusal) {
	struct pcbe_note note;
	bank->fault = *fault;
	diagnose_fault(fault, bank->devices->root, bank->devices->sysfs, &note);
	int r = refuse(refusal, DEVICE_FAULT, "%s; %s", note.cause, note.fix);
	return fault->error == -ENXIO ? -ENXIO : r;
}

int msr_bank_find_free(struct msr_bank *bank, uint64_t *pics, unsigned *extras, struct refusal *refusal) {
	struct registers registers = registers_of(bank->devices, bank->cpu);
	*pics = 0;
	FOR_EACH_BIT (pic, bank->pmu->pics)
		*pics |= is_foreign(bank, &registers, pic) ? 0 : BIT(pic);
	*extras = (unsigned)low_bits(bank->pmu->model->n_extras) & ~foreign_extras(bank, &registers);
	if (!registers.fault.error)
		return 0;
	*pics = *extras = 0;
	return refuse_fault(bank, &registers.fault, refusal);
}

static bool add_entry(const struct msr_bank *bank, unsigned pic, const struct frame_entry *entry,
                      struct setting *setting) {
	const struct encoding *encoding = entry->encoding;
	uint64_t pics = encoding->flags & ENCODING_PAIRED ? with_second_pics(BIT(pic)) : BIT(pic);
	if (encoding->pmu != bank->pmu || !(encoding->pics & BIT(pic)) || pics & (setting->pics | ~bank->pmu->pics))
		return false;
	if (encoding->extras) {
		if (entry->extra >= bank->pmu->model->n_extras || !(encoding->extras & BIT(entry->extra)) ||
		    (setting->extras[entry->extra] && setting->extras[entry->extra] != encoding->config[1]))
			return false;
		setting->extras[entry->extra] = encoding->config[1];
	}
	setting->pics |= pics;
	setting->controls[pic] = layout_control_value(encoding, pic, entry->extra);
	if (pics != BIT(pic)) {
		setting->pairs |= BIT(pic);
		setting->controls[pic + 1] = MERGE_SELECT;
	}
	return true;
}

/* The PICs that already count what the setting wants of them. */
static uint64_t unchanged_pics(const struct msr_bank *bank, const struct setting *setting) {
	uint64_t unchanged = 0;
	FOR_EACH_BIT (pic, setting->pics & bank->running & ~bank->lost) {
		bool same = bank->claims->pics[pic].held == setting->controls[pic];
		FOR_EACH_BIT (extra, extras_of(bank, pic, setting->controls[pic]))
			same &= bank->claims->extras[extra].held == setting->extras[extra];
		unchanged |= same ? BIT(pic) : 0;
	}
	return unchanged;
}

/* Rising, so that a paired event stops before its merge event. */
static void release_pics(struct msr_bank *bank, struct registers *registers, uint64_t pics) {
	FOR_EACH_BIT (pic, pics)
		registers_release(registers, layout_control(bank->pmu, pic), &bank->claims->pics[pic]);
}

static void release_extras(struct msr_bank *bank, struct registers *registers, const struct setting *setting) {
	for (unsigned extra = 0; extra < bank->pmu->model->n_extras; extra++) {
		struct field_claim *claim = &bank->claims->extras[extra];
		if (setting->extras[extra] || !claim_stands(claim))
			continue;
		if (foreign_extras(bank, registers) & BIT(extra))
			claim_drop(claim);
		else
			registers_release(registers, extra_field(bank, extra), claim);
	}
}

/* Closes the gates that we opened, unless a PIC behind one is still needed or has become someone else's. */
static void release_gates(struct msr_bank *bank, struct registers *registers, uint64_t needed_pics) {
	struct register_field closing = gates_of(bank, bank->pmu->pics);
	uint64_t surplus = closing.mask &= bank->claims->gates & ~gates_of(bank, needed_pics).mask;
	FOR_EACH_BIT (pic, bank->pmu->pics) {
		uint64_t gate = layout_gate(bank->pmu, pic).mask;
		if (gate & surplus && is_foreign(bank, registers, pic))
			closing.mask &= ~gate;
	}
	registers_put(registers, closing, 0);
	if (surplus && !registers->fault.error)
		bank->claims->gates &= ~surplus;
}

void msr_bank_stop(struct msr_bank *bank) {
	/* Each PIC gets its own try, so that one bad register leaves no other running. */
	struct registers registers;
	FOR_EACH_BIT (pic, claimed_pics(bank)) {
		registers = registers_of(bank->devices, bank->cpu);
		release_pics(bank, &registers, BIT(pic));
	}
	registers = registers_of(bank->devices, bank->cpu);
	release_gates(bank, &registers, 0);
	release_extras(bank, &registers, &(struct setting){0});
	bank->running = bank->pairs = bank->lost = bank->disturbed = bank->read_pics = 0;
}

static int check_free(const struct msr_bank *bank, struct registers *registers, const struct setting *setting,
                      uint64_t starting, struct refusal *refusal) {
	FOR_EACH_BIT (pic, starting) {
		unsigned extras = extras_of(bank, pic, setting->controls[pic]);
		if (is_foreign(bank, registers, pic) || (extras && extras & foreign_extras(bank, registers)))
			return refuse(
				refusal, RESOURCE_UNAVAIL,
				"another user of the counters has taken %sPIC %u of the %s PMU on CPU %u; stop it, or try again",
				is_foreign(bank, registers, pic) ? "" : "the extra register for ", pic, bank->pmu->name, bank->cpu);
	}
	return 0;
}

static bool still_counts(const struct msr_bank *bank, struct registers *registers, unsigned pic) {
	uint64_t control = bank->claims->pics[pic].held;
	bool counts = gate_is_open(bank, registers, pic);
	FOR_EACH_BIT (extra, extras_of(bank, pic, control))
		counts &= registers_get(registers, extra_field(bank, extra)) == bank->claims->extras[extra].held;
	return counts;
}

/* A select can go from one event straight to the next, unless a second register has a part in either. */
static uint64_t entangled_pics(const struct msr_bank *bank, const struct setting *setting) {
	uint64_t pics = with_second_pics(bank->pairs | setting->pairs);
	FOR_EACH_BIT (pic, bank->pmu->pics)
		pics |= extras_of(bank, pic, bank->claims->pics[pic].held) ? BIT(pic) : 0;
	return pics;
}

static void start_pics(struct msr_bank *bank, struct registers *registers, const struct setting *setting,
                       uint64_t pics) {
	/* Falling, so that a merge event starts before its paired event. */
	for (unsigned pic = PIC_LIMIT; pic--;) {
		if (!(pics & BIT(pic)))
			continue;
		FOR_EACH_BIT (extra, extras_of(bank, pic, setting->controls[pic]))
			registers_claim(registers, extra_field(bank, extra), &bank->claims->extras[extra], setting->extras[extra]);
		registers_claim(registers, layout_control(bank->pmu, pic), &bank->claims->pics[pic], setting->controls[pic]);
	}
	struct register_field gates = gates_of(bank, pics);
	uint64_t closed = gates.mask & ~registers_get(registers, gates);
	if (closed && !registers->fault.error) {
		bank->claims->gates |= closed;
		registers_put(registers, gates, gates.mask);
	}
}

static int apply(struct msr_bank *bank, const struct setting *setting, struct refusal *refusal) {
	struct registers registers = registers_of(bank->devices, bank->cpu);
	uint64_t unchanged = unchanged_pics(bank, setting), starting = setting->pics & ~unchanged;
	int r = check_free(bank, &registers, setting, starting, refusal);
	if (r < 0 && !registers.fault.error)
		return r;
	/* Starting a PIC may mend a gate or an extra register that it shares, which would hide the loss from the engine. */
	FOR_EACH_BIT (pic, starting ? unchanged : 0)
		bank->disturbed |= still_counts(bank, &registers, pic) ? 0 : BIT(pic);

	release_pics(bank, &registers, claimed_pics(bank) & ~unchanged & (~starting | entangled_pics(bank, setting)));
	release_gates(bank, &registers, setting->pics);
	release_extras(bank, &registers, setting);
	start_pics(bank, &registers, setting, starting);
	if (registers.fault.error)
		return refuse_fault(bank, &registers.fault, refusal);
	bank->running = setting->pics;
	bank->pairs = setting->pairs;
	bank->disturbed &= unchanged;
	bank->read_pics &= unchanged;
	bank->lost = 0;
	return 0;
}

int msr_bank_program(struct msr_bank *bank, const struct frame *frame, struct refusal *refusal) {
	struct setting setting = {0};
	int r = 0;
	for (unsigned pic = 0; pic < PIC_LIMIT && r == 0; pic++)
		if (frame->pics[pic].encoding && !add_entry(bank, pic, &frame->pics[pic], &setting))
			r = refuse(refusal, PIC_NOT_CAPABLE,
			           "cpcd placed a request on PIC %u of the %s PMU, where it does not fit; please report this", pic,
			           bank->pmu->name);
	if (r < 0 || (r = apply(bank, &setting, refusal)) < 0)
		msr_bank_stop(bank);
	return r;
}

int msr_bank_borrow(struct msr_bank *bank, unsigned pic, const struct encoding *encoding) {
	struct registers registers = registers_of(bank->devices, bank->cpu);
	struct setting setting = {0};
	setting.controls[pic] = layout_control_value(encoding, pic, 0);
	start_pics(bank, &registers, &setting, BIT(pic));
	bank->fault = registers.fault;
	return registers.fault.error;
}

bool msr_bank_give_back(struct msr_bank *bank, unsigned pic) {
	struct registers registers = registers_of(bank->devices, bank->cpu);
	struct register_field control = layout_control(bank->pmu, pic);
	bool was_taken =
		registers_get(&registers, control) && !registers_hold_claim(&registers, control, &bank->claims->pics[pic]);
	release_pics(bank, &registers, BIT(pic));
	release_gates(bank, &registers, bank->running);
	return was_taken;
}

static void note_value(struct msr_bank *bank, unsigned pic, uint64_t value) {
	struct last_read now = {value, monotonic_ns()}, *last = &bank->last_reads[pic];
	uint64_t count = (value - last->value) & low_bits(pmu_pic_width(bank->pmu, pic));
	bank->has_kept_pace |= bank->read_pics & BIT(pic) && keeps_pace(count, now.time_ns - last->time_ns);
	bank->read_pics |= bank->running & BIT(pic);
	*last = now;
}

int msr_bank_read_pic(struct msr_bank *bank, unsigned pic, uint64_t *value) {
	if (pic >= PIC_LIMIT || !(bank->pmu->pics & BIT(pic)))
		return -EINVAL;
	uint32_t address = layout_counter(bank->pmu, pic);
	int r = devices_read(bank->devices, bank->cpu, address, value);
	if (r == 0) {
		*value &= low_bits(pmu_pic_width(bank->pmu, pic));
		note_value(bank, pic, *value);
	} else {
		bank->fault = (struct fault){r, FAULT_READ, bank->cpu, address};
	}
	/* Whatever the registers hold when the CPU returns, they must be checked again. */
	if (r == -ENXIO)
		bank->lost = bank->running;
	return r;
}

int msr_bank_find_lost(struct msr_bank *bank, uint64_t among, uint64_t *pics) {
	struct registers registers = registers_of(bank->devices, bank->cpu);
	uint64_t lost = bank->lost | bank->disturbed;
	FOR_EACH_BIT (pic, (among | with_second_pics(among & bank->pairs)) & bank->running & ~lost)
		if (registers_get(&registers, layout_control(bank->pmu, pic)) != bank->claims->pics[pic].held ||
		    !still_counts(bank, &registers, pic))
			lost |= BIT(pic);
	lost |= with_second_pics(bank->pairs & (lost | lost >> 1));
	*pics = bank->lost = registers.fault.error ? bank->running : lost;
	bank->disturbed = 0;
	return registers.fault.error;
}
