package cgroup

import "testing"

func TestTheJobOfAProcess(t *testing.T) {
	const uid, slice = "0a1b2c3d-0000-4e5f-8a9b-0123456789ab", "pod0a1b2c3d_0000_4e5f_8a9b_0123456789ab.slice"
	for text, want := range map[string]string{
		"5:cpuset:/\n4:memory:/slurm/uid_5/job_7/step_0/task_0\n0::/system.slice/slurmd.service\n":  "7 /slurm/uid_5/job_7",
		"4:cpu,memory:/slurm_n1/uid_5/job_7/step_batch":                                             "7 /slurm_n1/uid_5/job_7",
		"0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0":                                "7 /system.slice/slurmstepd.scope/job_7",
		"0::/hpc.slice/n1_slurmstepd.scope/job_7/step_extern/user/task_special":                     "7 /hpc.slice/n1_slurmstepd.scope/job_7",
		"0::/system.slice/slurmstepd.scope/s0123456789ABC/step_0/user/task_0":                       "s0123456789ABC /system.slice/slurmstepd.scope/s0123456789ABC",
		"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-" + slice + "/crio-1.scope": uid + " /kubepods.slice/kubepods-burstable.slice/kubepods-burstable-" + slice,
		"0::/kubepods.slice/kubepods-" + slice + "/cri-containerd-1.scope":                          uid + " /kubepods.slice/kubepods-" + slice,
		"9:memory:/kubepods/burstable/pod" + uid + "/1":                                             uid + " /kubepods/burstable/pod" + uid,
		"0::/system.slice/containerd.service/kubepods-burstable-" + slice + ":cri-containerd:1":     uid + " /system.slice/containerd.service/kubepods-burstable-" + slice + ":cri-containerd:1",
		"0::/kubepods/pod" + uid + "/1/system.slice/slurmstepd.scope/job_7/step_0":                  "7 /kubepods/pod" + uid + "/1/system.slice/slurmstepd.scope/job_7",

		"0::/system.slice/slurmstepd.scope/system": " ",
		"0::/user.slice/user-5.slice/job_7":        " ",
		"0::/system.slice/pod" + uid:               " ",
		"":                                         " ",
	} {
		if job, ok := jobOf(pathIn("memory", text)); job.ID+" "+job.Path != want || ok != (want != " ") {
			t.Errorf("%q: got %+v", text, job)
		}
	}
}
