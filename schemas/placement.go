package schemas

import "strings"

// Word returns the outcome's name as files spell it: "followed". It is empty while the job waits.
func (o Outcome) Word() string {
	if o == Outcome_OUTCOME_UNSPECIFIED {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(o.String(), "OUTCOME_"))
}

// Word returns the trouble's name as files spell it: "idle_gpu".
func (t Trouble) Word() string { return strings.ToLower(strings.TrimPrefix(t.String(), "TROUBLE_")) }
