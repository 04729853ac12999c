package controller

// For the tests of permissions, which join these with what they record.
var (
	EnsurerNeeds  = ensurerNeeds
	ByManagedName = byManagedName
)
