package schemas

// Anonymise clears the fields that tell whose the job is and what it runs.
func (j *Job) Anonymise() {
	j.User = ""
	j.SealedUser = ""
	j.Account = ""
	j.Name = ""
	j.WorkloadKey = ""
	j.Script = ""
	j.ScriptHash = ""
	j.Config = nil
	j.ConfigHash = ""
}
