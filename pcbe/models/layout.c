#include "pcbe/models/layout.h"

/* A fixed PIC's four bits in the fixed control register. The modes are in the opposite order to a select's. */
#define FIXED_FIELD_WIDTH 4
#define FIXED_KERNEL BIT(0)
#define FIXED_USER BIT(1)
#define FIXED_ANY_THREAD BIT(2)

/* A PIC's half of the P5's control register. */
#define P5_FIELD_WIDTH 16
#define P5_KERNEL BIT(6)
#define P5_USER BIT(7)

static uint32_t row_address(struct register_row row, unsigned index) {
	return row.first + row.stride * index;
}

static unsigned control_shift(const struct pmu *pmu, unsigned pic) {
	if (pic >= FIXED_PIC_BASE)
		return (pic - FIXED_PIC_BASE) % (64 / FIXED_FIELD_WIDTH) * FIXED_FIELD_WIDTH;
	return pmu->model->style == CONTROL_P5 && pic ? P5_FIELD_WIDTH : 0;
}

static uint64_t mode_bits(Cpcd__Mode mode, uint64_t user, uint64_t kernel) {
	return (mode == CPCD__MODE__MODE_KERNEL ? 0 : user) | (mode == CPCD__MODE__MODE_USER ? 0 : kernel);
}

uint16_t layout_fixed_equivalent(unsigned index) {
	/* Instructions and cycles; then bad speculation, front-end bound and retiring. */
	static const uint16_t codes[] = {0x00c0, 0x003c, 0, 0, 0x0073, 0x019c, 0x02c2};
	return index < ARRAY_SIZE(codes) ? codes[index] : 0;
}

/* The extra register that a select reads, and the event's place among those of that register. */
static bool find_extra(const struct pmu_model *model, uint64_t select, unsigned *extra, unsigned *place) {
	uint64_t event = select & (SELECT_EVENT | SELECT_UMASK);
	for (*extra = 0; event && *extra < model->n_extras; ++*extra)
		for (*place = 0; *place < EXTRA_EVENTS_MAX; ++*place)
			if (model->extras[*extra].events[*place] == event)
				return true;
	return false;
}

uint32_t layout_counter(const struct pmu *pmu, unsigned pic) {
	if (pic >= FIXED_PIC_BASE)
		return row_address(pmu->model->fixed_counters, pic - FIXED_PIC_BASE);
	return row_address(pmu->model->counters, pic);
}

struct register_field layout_control(const struct pmu *pmu, unsigned pic) {
	const struct pmu_model *model = pmu->model;
	if (pic >= FIXED_PIC_BASE)
		return (struct register_field){model->fixed_control, low_bits(FIXED_FIELD_WIDTH) << control_shift(pmu, pic)};
	struct register_field control = {row_address(model->selects, pic), UINT64_MAX};
	if (model->style == CONTROL_P5)
		control.mask = low_bits(P5_FIELD_WIDTH) << control_shift(pmu, pic);
	else if (model->style == CONTROL_P6 && pic == 0)
		control.mask = ~SELECT_ENABLE;
	return control;
}

struct register_field layout_gate(const struct pmu *pmu, unsigned pic) {
	const struct pmu_model *model = pmu->model;
	if (model->style == CONTROL_P6)
		return (struct register_field){model->selects.first, SELECT_ENABLE};
	return (struct register_field){model->global_control, model->global_control ? BIT(pic) : 0};
}

uint64_t layout_enable_bits(const struct pmu *pmu, unsigned pic) {
	if (pic >= FIXED_PIC_BASE)
		return (FIXED_USER | FIXED_KERNEL) << control_shift(pmu, pic);
	switch (pmu->model->style) {
	case CONTROL_P5:
		return (P5_USER | P5_KERNEL) << control_shift(pmu, pic);
	case CONTROL_P6:
		return SELECT_USER | SELECT_KERNEL;
	default:
		return SELECT_ENABLE;
	}
}

uint64_t layout_control_value(const struct encoding *encoding, unsigned pic, unsigned extra) {
	const struct pmu *pmu = encoding->pmu;
	uint64_t select = encoding->config[0] & pmu_format_bits(pmu, 0);
	if (pic >= FIXED_PIC_BASE) {
		uint64_t any_thread = select & SELECT_ANY_THREAD ? FIXED_ANY_THREAD : 0;
		return (mode_bits(encoding->mode, FIXED_USER, FIXED_KERNEL) | any_thread) << control_shift(pmu, pic);
	}
	unsigned named, place;
	if (encoding->extras && find_extra(pmu->model, select, &named, &place))
		select = (select & ~(SELECT_EVENT | SELECT_UMASK)) | pmu->model->extras[extra].events[place];
	switch (pmu->model->style) {
	case CONTROL_P5:
		return (select | mode_bits(encoding->mode, P5_USER, P5_KERNEL)) << control_shift(pmu, pic);
	case CONTROL_P6:
		return select | mode_bits(encoding->mode, SELECT_USER, SELECT_KERNEL);
	case CONTROL_MODELESS:
		return select | SELECT_ENABLE;
	default:
		return select | mode_bits(encoding->mode, SELECT_USER, SELECT_KERNEL) | SELECT_ENABLE;
	}
}

unsigned layout_extras_of(const struct pmu *pmu, uint64_t select) {
	unsigned extra, place;
	return find_extra(pmu->model, select, &extra, &place) ? 1U << extra : 0;
}
