package codec

// Lineage is what a store knows of those that follow its journal. It is stored as JSON.
type Lineage struct {
	ID string `json:"id"`
	// Shared is set once some of the stream has left the store under ID.
	Shared bool `json:"shared"`
	// Ancestors are earlier ids, the latest first.
	Ancestors []Ancestor `json:"ancestors"`
	Marks     []Mark     `json:"marks"`
}

// Ancestor is an id whose stream equals this one's up to End.
type Ancestor struct {
	ID  string `json:"id"`
	End int64  `json:"end"`
}

// Mark keeps the journal from Offset on, for a follower that may come back until UntilMs.
type Mark struct {
	Name    string `json:"name"`
	Offset  int64  `json:"offset"`
	UntilMs int64  `json:"until_ms"`
}
