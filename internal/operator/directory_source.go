package operator

// Source returns what the directory reads workloads and roles from.
func (d *Directory) Source() Source { return d.source }
