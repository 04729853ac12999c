package controller

// EnsurerNeeds lets the tests join it with what they record.
var EnsurerNeeds = ensurerNeeds
