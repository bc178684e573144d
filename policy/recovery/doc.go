// Package recovery decides what a RecoveryPolicy does with a PersistentVolume.
//
// While a selected claim is bound to a volume with reclaim policy Delete, the volume is set to
// Retain and gets a [Record] of the claim. Once the claim has been gone for long enough, the volume is
// set to Delete again, and its provisioner destroys the disk. Belay never deletes the volume's
// object, since that would leave the disk behind. If someone else does, Belay makes a successor for the disk.
//
// [Set.Decide] works on [Volume], [Claim] and [Namespace], which are small enough to cache.
package recovery
