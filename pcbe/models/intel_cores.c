#include "pcbe/models/intel_cores.h"

#include <string.h>

/* The valid bits are those that Linux's driver lets through. */
// clang-format off
static const struct intel_core
	/*                 v  gen fixed  off-core events   their valid bits                       latency front end */
	unknown =         {4,  4, 0x07, {0},              {0},                                   0,      0,        {0}},
	yonah =           {1,  2, 0x00, {0},              {0},                                   0,      0,        {0}},
	core2 =           {2,  2, 0x07, {0},              {0},                                   0,      0,        {0}},
	nehalem =         {3,  4, 0x07, {0x01b7},         {0xffff},                              0x100b, 0,        {0}},
	westmere =        {3,  4, 0x07, {0x01b7, 0x01bb}, {0xffff, 0xffff},                      0x100b, 0,        {0}},
	sandy_bridge =    {3,  4, 0x07, {0x01b7, 0x01bb}, {0x3f807f8fff, 0x3f807f8fff},          0x01cd, 0,        {0}},
	haswell =         {3,  4, 0x07, {0x01b7, 0x01bb}, {0x3fffff8fff, 0x3fffff8fff},          0x01cd, 0,        {0}},
	skylake =         {4,  4, 0x07, {0x01b7, 0x01bb}, {0x3fffff8fff, 0x3fffff8fff},          0x01cd, 0x7fff17, {0x01c6}},
	ice_lake =        {5,  8, 0x0f, {0x01b7, 0x01bb}, {0x3fffffbfff, 0x3fffffbfff},          0x01cd, 0x7fff17, {0x01c6}},
	golden_cove =     {5,  8, 0x0f, {0x012a, 0x012b}, {0x3fffffffff, 0x3fffffffff},          0x01cd, 0x7fff1f,
	                   {0x01c6, 0x02c6, 0x03c6, 0x40ad, 0x04c2}},
	lion_cove =       {6, 10, 0x0f, {0x012a, 0x012b}, {0xfffffffffff, 0xfffffffffff},        0x01cd, 0x7fff1f,
	                   {0x01c6, 0x02c6, 0x03c6, 0x40ad, 0x04c2}},
	bonnell =         {3,  2, 0x07, {0},              {0},                                   0,      0,        {0}},
	silvermont =      {3,  2, 0x07, {0x01b7, 0x02b7}, {0x768005ffff, 0x368005ffff},          0,      0,        {0}},
	knights_landing = {3,  2, 0x07, {0x01b7, 0x02b7}, {0x799ffbb6e7, 0x399ffbffe7},          0,      0,        {0}},
	goldmont =        {4,  4, 0x07, {0x01b7, 0x02b7}, {0x760005ffbf, 0x360005ffbf},          0,      0,        {0}},
	tremont =         {5,  4, 0x07, {0x01b7, 0x02b7}, {0x800ff0ffffff9fff, 0xff0ffffff9fff}, 0,      0,        {0}},
	gracemont =       {5,  6, 0x07, {0x01b7, 0x02b7}, {0x3fffffffff, 0x3fffffffff},          0x05d0, 0,        {0}},
	crestmont =       {5,  8, 0x07, {0x01b7, 0x02b7}, {0x800ff3ffffffffff, 0xff3ffffffffff}, 0x05d0, 0,        {0}},
	skymont =         {6,  8, 0x77, {0x01b7, 0x02b7}, {0x800ff3ffffffffff, 0xff3ffffffffff}, 0x05d0, 0,        {0}};
// clang-format on

/* The models of family 6. */
static const struct {
	struct intel_cores cores;
	uint8_t models[12];
} processors[] = {
	{{&yonah, NULL}, {0x0e}},
	{{&core2, NULL}, {0x0f, 0x16, 0x17, 0x1d}},
	{{&nehalem, NULL}, {0x1a, 0x1e, 0x1f, 0x2e}},
	{{&westmere, NULL}, {0x25, 0x2c, 0x2f}},
	{{&sandy_bridge, NULL}, {0x2a, 0x3a}},
	/* The servers of Sandy Bridge and Ivy Bridge have Haswell's registers. */
	{{&haswell, NULL}, {0x2d, 0x3e, 0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56}},
	{{&skylake, NULL}, {0x4e, 0x5e, 0x55, 0x8e, 0x9e, 0xa5, 0xa6}},
	{{&ice_lake, NULL}, {0x7d, 0x7e, 0x6a, 0x6c, 0x8c, 0x8d, 0xa7}},
	{{&golden_cove, NULL}, {0x8f, 0xcf, 0xad, 0xae}},
	{{&golden_cove, &gracemont}, {0x97, 0x9a, 0xb7, 0xba, 0xbf}},
	{{&golden_cove, &crestmont}, {0xaa, 0xac, 0xb5}},
	{{&lion_cove, &skymont}, {0xbd, 0xc5, 0xc6}},
	{{&bonnell, NULL}, {0x1c, 0x26, 0x27, 0x35, 0x36}},
	{{&silvermont, NULL}, {0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x75}},
	{{&knights_landing, NULL}, {0x57, 0x85}},
	{{&goldmont, NULL}, {0x5c, 0x5f, 0x7a}},
	{{&tremont, NULL}, {0x86, 0x96, 0x9c}},
	{{&gracemont, NULL}, {0xbe}},
	{{&crestmont, NULL}, {0xaf, 0xb6}},
};

struct intel_cores intel_cores_of(const struct machine *machine) {
	if (machine->lineage == LINEAGE_INTEL && machine->family == 6)
		for (size_t i = 0; i < ARRAY_SIZE(processors); i++)
			if (memchr(processors[i].models, (int)machine->model, sizeof(processors[i].models)))
				return processors[i].cores;
	return (struct intel_cores){&unknown, NULL};
}
