package diag

// Traffic is the state of a PE's messages at a moment when none can move unless a frame comes or the program calls.
type Traffic struct {
	Listening bool          `json:",omitempty"` // it has requests, and so acts on the frames that come
	Rings     map[int]Rings `json:",omitempty"` // by peer
}

// Rings holds the positions in the two rings of frames between a PE and a peer.
type Rings struct {
	Written, Read uint64
	Told, Heard   uint64 // how far the PE has said that it has read, and knows that the peer has
	Full          bool   `json:",omitempty"` // the PE has frames that wait for room
}

// standsStill reports whether nothing more will pass between two PEs before one's program calls. Nil traffic may move.
func standsStill(a int, atA *Traffic, b int, atB *Traffic) bool {
	return atA != nil && atB != nil && sendsNothing(atA.Rings[b], atB.Rings[a], atB.Listening) && sendsNothing(atB.Rings[a], atA.Rings[b], atA.Listening)
}

func sendsNothing(from, to Rings, listening bool) bool {
	if listening {
		return to.Read == from.Written && !from.Full
	}
	return !from.Full || from.Heard == to.Told
}
