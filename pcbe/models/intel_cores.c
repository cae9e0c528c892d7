#include "pcbe/models/intel_cores.h"

#include <string.h>

/* Retiring, bad speculation, front-end bound and back-end bound, then the second level. Only Atoms have real codes. */
static const uint16_t four_metrics[N_METRIC_EVENTS] = {0x8000, 0x8100, 0x8200, 0x8300},
					  eight_metrics[N_METRIC_EVENTS] = {0x8000, 0x8100, 0x8200, 0x8300, 0x8400, 0x8500, 0x8600, 0x8700},
					  tremont_shares[N_METRIC_EVENTS] = {0x00c2, 0x0673, 0x0071, 0x0074},
					  gracemont_shares[N_METRIC_EVENTS] = {0x00c2, 0x0073, 0x0071, 0x0074},
					  crestmont_shares[N_METRIC_EVENTS] = {0x0072, 0x0073, 0x0071, 0x0074},
					  skymont_shares[N_METRIC_EVENTS] = {0x02c2, 0x0073, 0x019c, 0x02a4};

/* The valid bits, here and below, are those that Linux's driver lets through. */
static const struct extra_register skylake_frontend = {0x3f7, 0x7fff17, "frontend", {0x01c6}, 0},
								   cove_frontend = {
									   0x3f7, 0x7fff1f, "frontend", {0x01c6, 0x02c6, 0x03c6, 0x40ad, 0x04c2}, 0};
static const struct offmodule cove_offmodule = {{0x2a, 0x4f, 0xd6}, 0x40ffffff0000ffff, false},
							  wolf_offmodule = {{0xb7}, 0xc0ffffffffffffff, true};

// clang-format off
static const struct intel_core
	/*                 v  gen fixed  off-core events   their valid bits                       latency */
	unknown =         {4,  4, 0x07, {0},              {0},                                   0, .frontend = NULL},
	yonah =           {1,  2, 0x00, {0},              {0},                                   0, .frontend = NULL},
	core2 =           {2,  2, 0x07, {0},              {0},                                   0, .frontend = NULL},
	nehalem =         {3,  4, 0x07, {0x01b7},         {0xffff},                              0x100b, .frontend = NULL},
	westmere =        {3,  4, 0x07, {0x01b7, 0x01bb}, {0xffff, 0xffff},                      0x100b, .frontend = NULL},
	sandy_bridge =    {3,  4, 0x07, {0x01b7, 0x01bb}, {0x3f807f8fff, 0x3f807f8fff},          0x01cd, .frontend = NULL},
	haswell =         {3,  4, 0x07, {0x01b7, 0x01bb}, {0x3fffff8fff, 0x3fffff8fff},          0x01cd, .frontend = NULL},
	skylake =         {4,  4, 0x07, {0x01b7, 0x01bb}, {0x3fffff8fff, 0x3fffff8fff},          0x01cd,
	                   .generation = GENERATION_SKYLAKE, .frontend = &skylake_frontend},
	ice_lake =        {5,  8, 0x0f, {0x01b7, 0x01bb}, {0x3fffffbfff, 0x3fffffbfff},          0x01cd,
	                   .generation = GENERATION_ICE_LAKE, .frontend = &skylake_frontend, .topdown = four_metrics},
	golden_cove =     {5,  8, 0x0f, {0x012a, 0x012b}, {0x3fffffffff, 0x3fffffffff},          0x01cd,
	                   .generation = GENERATION_GOLDEN_COVE, .frontend = &cove_frontend, .topdown = eight_metrics},
	lion_cove =       {6, 10, 0x0f, {0x012a, 0x012b}, {0xfffffffffff, 0xfffffffffff},        0x01cd,
	                   .generation = GENERATION_LION_COVE, .frontend = &cove_frontend, .topdown = eight_metrics},
	panther_cove =    {6,  8, 0x0f, {0},              {0},                                   0x01cd,
	                   .generation = GENERATION_LATER,
	                   .frontend = &cove_frontend, .topdown = eight_metrics, .offmodule = &cove_offmodule},
	bonnell =         {3,  2, 0x07, {0},              {0},                                   0, .frontend = NULL},
	silvermont =      {3,  2, 0x07, {0x01b7, 0x02b7}, {0x768005ffff, 0x368005ffff},          0, .frontend = NULL},
	knights_landing = {3,  2, 0x07, {0x01b7, 0x02b7}, {0x799ffbb6e7, 0x399ffbffe7},          0, .frontend = NULL},
	goldmont =        {4,  4, 0x07, {0x01b7, 0x02b7}, {0x760005ffbf, 0x360005ffbf},          0, .frontend = NULL},
	tremont =         {5,  4, 0x07, {0x01b7, 0x02b7}, {0x800ff0ffffff9fff, 0xff0ffffff9fff}, 0,
	                   .topdown = tremont_shares},
	gracemont =       {5,  6, 0x07, {0x01b7, 0x02b7}, {0x3fffffffff, 0x3fffffffff},          0x05d0,
	                   .generation = GENERATION_GRACEMONT, .topdown = gracemont_shares},
	crestmont =       {5,  8, 0x07, {0x01b7, 0x02b7}, {0x800ff3ffffffffff, 0xff3ffffffffff}, 0x05d0,
	                   .generation = GENERATION_GRACEMONT, .topdown = crestmont_shares},
	skymont =         {6,  8, 0x77, {0x01b7, 0x02b7}, {0x800ff3ffffffffff, 0xff3ffffffffff}, 0x05d0,
	                   .generation = GENERATION_SKYMONT, .topdown = skymont_shares},
	arctic_wolf =     {6,  8, 0x77, {0},              {0},                                   0x05d0,
	                   .generation = GENERATION_LATER, .topdown = skymont_shares, .offmodule = &wolf_offmodule};
// clang-format on

static const struct {
	struct intel_cores cores;
	uint8_t family;
	uint8_t models[12];
} processors[] = {
	{{&yonah, NULL}, 6, {0x0e}},
	{{&core2, NULL}, 6, {0x0f, 0x16, 0x17, 0x1d}},
	{{&nehalem, NULL}, 6, {0x1a, 0x1e, 0x1f, 0x2e}},
	{{&westmere, NULL}, 6, {0x25, 0x2c, 0x2f}},
	{{&sandy_bridge, NULL}, 6, {0x2a, 0x3a}},
	/* The servers of Sandy Bridge and Ivy Bridge have Haswell's registers. */
	{{&haswell, NULL}, 6, {0x2d, 0x3e, 0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56}},
	{{&skylake, NULL}, 6, {0x4e, 0x5e, 0x55, 0x8e, 0x9e, 0xa5, 0xa6}},
	{{&ice_lake, NULL}, 6, {0x7d, 0x7e, 0x6a, 0x6c, 0x8c, 0x8d, 0xa7}},
	{{&golden_cove, NULL}, 6, {0x8f, 0xcf, 0xad, 0xae}},
	{{&golden_cove, &gracemont}, 6, {0x97, 0x9a, 0xb7, 0xba, 0xbf}},
	{{&golden_cove, &crestmont}, 6, {0xaa, 0xac, 0xb5}},
	{{&lion_cove, &skymont}, 6, {0xbd, 0xc5, 0xc6}},
	/* Cougar Cove and Darkmont, of Panther Lake and Wildcat Lake, have the registers of those two. */
	{{&lion_cove, &skymont}, 6, {0xcc, 0xd5, 0xe5}},
	/* Nova Lake's Coyote Cove has those of Diamond Rapids' Panther Cove. */
	{{&panther_cove, &arctic_wolf}, 18, {0x01, 0x03}},
	{{&panther_cove, NULL}, 19, {0x01}},
	{{&bonnell, NULL}, 6, {0x1c, 0x26, 0x27, 0x35, 0x36}},
	{{&silvermont, NULL}, 6, {0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x75}},
	{{&knights_landing, NULL}, 6, {0x57, 0x85}},
	{{&goldmont, NULL}, 6, {0x5c, 0x5f, 0x7a}},
	{{&tremont, NULL}, 6, {0x86, 0x96, 0x9c}},
	{{&gracemont, NULL}, 6, {0xbe}},
	{{&crestmont, NULL}, 6, {0xaf, 0xb6}},
	{{&skymont, NULL}, 6, {0xdd}},
};

struct intel_cores intel_cores_of(const struct machine *machine) {
	if (machine->lineage == LINEAGE_INTEL && machine->model)
		for (size_t i = 0; i < ARRAY_SIZE(processors); i++)
			if (processors[i].family == machine->family &&
			    memchr(processors[i].models, (int)machine->model, sizeof(processors[i].models)))
				return processors[i].cores;
	return (struct intel_cores){&unknown, NULL};
}
