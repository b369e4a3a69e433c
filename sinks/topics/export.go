package topics

import "gpucast/schemas"

// Public returns a forecast, a placement or a warning as its public topic has it, and nil for any other result.
func Public(r *schemas.Record) any {
	switch body := r.GetBody().(type) {
	case *schemas.Record_Forecast:
		return forecastOf(r, body.Forecast)
	case *schemas.Record_Placement:
		return placementOf(r, body.Placement)
	case *schemas.Record_Warning:
		return warningOf(r, body.Warning)
	default:
		return nil
	}
}
