package plan

// The ownership decision: may an owner write to an existing object, and under which claim? Each input is one bit, so
// that a row of the table can name several values.

// standing is what the owner has on the object.
type standing uint8

const (
	// outsider has no claim, or only a contribution.
	outsider standing = 1 << iota
	// entitled does not hold the object, but is or succeeds its controller, adopts it by an option, has created
	// it as a contributor, or finds it retained for itself.
	entitled
	holdsExclusive
	holdsShared
	anyStanding = outsider | entitled | holdsExclusive | holdsShared
)

// rival is the strongest hold that somebody else has on the object. Contributors have none.
type rival uint8

const (
	nobody rival = 1 << iota
	// controller is the controller in the ownerReferences, if that is not the owner or one that it succeeds.
	controller
	unreadable
	sharer
	exclusiveHolder
	anyRival = nobody | controller | unreadable | sharer | exclusiveHolder
)

// wantedMode is how the owner wants to hold the object.
type wantedMode uint8

const (
	wantsExclusive wantedMode = 1 << iota
	wantsShared
	anyMode = wantsExclusive | wantsShared
)

// ForeignPolicy says what to do about an existing object that the owner does not hold. Package ensure documents them.
type ForeignPolicy uint8

// The policies.
const (
	Refuse ForeignPolicy = 1 << iota
	Skip
	Contribute
	Adopt
	anyPolicy = Refuse | Skip | Contribute | Adopt
)

// ruling is the outcome of the ownership decision.
type ruling uint8

const (
	refuse ruling = iota
	// hold is a claim in the wanted mode.
	hold
	contribute
)

// decideOwnership returns the ruling of the first row that matches.
func decideOwnership(own standing, other rival, wanted wantedMode, policy ForeignPolicy) ruling {
	table := [...]struct {
		own    standing
		other  rival
		wanted wantedMode
		policy ForeignPolicy
		ruling ruling
	}{
		// A holder keeps what it has.
		{holdsExclusive, anyRival, wantsExclusive, anyPolicy, hold},
		{holdsShared, anyRival, wantsShared, anyPolicy, hold},
		// It may change its mode if that takes nothing from anybody, and never falls back to contributing.
		{holdsExclusive, anyRival &^ exclusiveHolder, wantsShared, anyPolicy, hold},
		{holdsShared, nobody | controller, wantsExclusive, anyPolicy, hold},
		{holdsExclusive | holdsShared, anyRival, anyMode, anyPolicy, refuse},
		// Anybody may join sharers.
		{anyStanding, sharer, wantsShared, anyPolicy, hold},
		// An object that is nobody's can be taken.
		{entitled, nobody, anyMode, anyPolicy, hold},
		{outsider, nobody, anyMode, Adopt, hold},
		// What is left is foreign.
		{anyStanding, anyRival, anyMode, Contribute, contribute},
	}
	for _, row := range table {
		matchesObject := row.own&own != 0 && row.other&other != 0
		matchesCall := row.wanted&wanted != 0 && row.policy&policy != 0
		if matchesObject && matchesCall {
			return row.ruling
		}
	}
	return refuse
}
