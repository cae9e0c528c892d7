/* PAPI gives up on a machine whose processor libpfm4 does not know. Preloaded, this offers it the software events. */
#include <dlfcn.h>
#include <perfmon/pfmlib.h>

pfm_err_t pfm_get_pmu_info(pfm_pmu_t pmu, pfm_pmu_info_t *output) {
	pfm_err_t r = ((__typeof__(pfm_get_pmu_info) *)dlsym(RTLD_NEXT, "pfm_get_pmu_info"))(pmu, output);
	if (r == PFM_SUCCESS && pmu == PFM_PMU_PERF_EVENT) {
		output->type = PFM_PMU_TYPE_CORE;
		output->num_cntrs = 8;
	}
	return r;
}
