package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/ownership"
)

func TestCredentialsGoOnlyToListedNamespacesThatAcceptThem(t *testing.T) {
	f := newFixture(t)
	target, unlisted, silent := f.accepting(), f.accepting(), f.namespace(nil)
	acceptsAnother := f.namespace(map[string]string{v1alpha1.AcceptLabelPrefix + "another": "true"})
	declines := f.namespace(map[string]string{v1alpha1.AcceptLabelPrefix + f.home: "false"})
	source := f.offer(target, silent, acceptsAnother, declines)
	edit(f, source, func(s *corev1.Secret) { s.Annotations = map[string]string{"example.com/note": "private"} })
	f.run()

	delivered := get(f, f.copyIn(target))
	assert.Equal(t, source.Data, delivered.Data)
	assert.NotContains(t, delivered.Annotations, "example.com/note")
	assert.Empty(t, delivered.OwnerReferences, "one across namespaces would get the copy deleted")
	claims, err := ownership.Claims(delivered)
	require.NoError(t, err)
	require.Len(t, claims, 1)
	assert.Equal(t, f.workload.UID, claims[0].Owner.UID)

	message := f.awaitCondition(v1alpha1.CredentialsDelivered, "NotAccepted").Message
	for _, namespace := range []*corev1.Namespace{silent, acceptsAnother, declines} {
		assert.False(t, f.exists(t, f.copyIn(namespace)))
		assert.Contains(t, message, namespace.Name)
	}
	assert.False(t, f.exists(t, f.copyIn(unlisted)))
}

func TestANamespaceCanAppearOptInAndOptOutLater(t *testing.T) {
	f := newFixture(t)
	target := &corev1.Namespace{}
	target.Name = f.home + "-late"
	f.offer(target)
	f.run()
	f.awaitCondition(v1alpha1.CredentialsDelivered, "NotAccepted")

	f.create(target)
	edit(f, target, func(n *corev1.Namespace) { n.Labels[v1alpha1.AcceptLabelPrefix+f.home] = "true" })
	f.awaitCondition(v1alpha1.CredentialsDelivered, asExpected)
	assert.True(t, f.exists(t, f.copyIn(target)))

	edit(f, target, func(n *corev1.Namespace) { n.Labels = nil })
	f.awaitCondition(v1alpha1.CredentialsDelivered, "NotAccepted")
	assert.False(t, f.exists(t, f.copyIn(target)))
}

func TestACopyGoesWhenItsNamespaceLeavesTheListEvenWhileTheOperatorIsDown(t *testing.T) {
	f := newFixture(t)
	stays, second, first := f.accepting(), f.accepting(), f.accepting()
	f.offer(stays, second, first)
	op := f.run()
	f.awaitCondition(v1alpha1.CredentialsDelivered, asExpected)

	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Credentials.Namespaces = []string{stays.Name, second.Name} })
	assert.False(t, f.exists(t, f.copyIn(first)))

	op.stop()
	edit(f, f.workload, func(w *v1alpha1.Workload) { w.Spec.Credentials.Namespaces = []string{stays.Name} })
	f.start()
	f.awaitGone(f.copyIn(second))
	assert.True(t, f.exists(t, f.copyIn(stays)))
}

func TestADeletedNamespaceHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	doomed, stays := f.accepting(), f.accepting()
	source := f.offer(doomed, stays)
	f.run()
	// This keeps the namespace terminating.
	edit(f, doomed, func(n *corev1.Namespace) { n.Finalizers = []string{"example.com/hold"} })
	f.delete(doomed)
	f.awaitCondition(v1alpha1.CredentialsDelivered, "NotAccepted")
	f.awaitCondition(v1alpha1.Synced, asExpected)

	edit(f, source, func(s *corev1.Secret) { s.Data["password"] = []byte("second") })
	await(f, f.copyIn(stays), func(c *assert.CollectT, s *corev1.Secret) { assert.Equal(c, "second", string(s.Data["password"])) })
}

func TestACopyFollowsTheDataOfItsSourceExactly(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	source := f.offer(target)
	f.run()
	want := map[string][]byte{"token": []byte("second")}
	follows := func(c *assert.CollectT, s *corev1.Secret) { assert.Equal(c, want, s.Data) }

	edit(f, source, func(s *corev1.Secret) { s.Data = want })
	await(f, f.copyIn(target), follows)

	edit(f, f.copyIn(target), func(s *corev1.Secret) { s.Data = map[string][]byte{"token": []byte("x"), "added": []byte("y")} })
	await(f, f.copyIn(target), follows)

	// Without its label the copy leaves the operator's cache.
	edit(f, f.copyIn(target), func(s *corev1.Secret) { s.Labels, s.Data = nil, nil })
	await(f, f.copyIn(target), follows)
}

func TestACopyFollowsASourceThatChangesType(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	source := f.offer(target)
	// The operator must meet the new type with the old copy still there.
	f.run().stop()
	f.delete(source)
	source = f.source()
	source.Type, source.Data = corev1.SecretTypeBasicAuth, map[string][]byte{"username": []byte("app")}
	f.create(source)

	f.start()
	await(f, f.copyIn(target), func(c *assert.CollectT, s *corev1.Secret) {
		assert.Equal(c, source.Type, s.Type)
		assert.Equal(c, source.Data, s.Data)
	})
}

func TestCopiesGoWithTheirSourceAndComeBackWithIt(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	source := f.offer(target)
	f.run()

	f.delete(source)
	f.awaitCondition(v1alpha1.CredentialsDelivered, "SourceNotOffered")
	assert.False(t, f.exists(t, f.copyIn(target)))

	f.create(f.source())
	f.awaitCondition(v1alpha1.CredentialsDelivered, asExpected)
	assert.True(t, f.exists(t, f.copyIn(target)))
}

func TestASecretThatIsNotOfferedIsNeitherCopiedNorGranted(t *testing.T) {
	for name, labels := range map[string]map[string]string{
		"no label":             nil,
		"another's credential": {v1alpha1.CredentialsLabel: v1alpha1.CredentialsCopy},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			target := f.accepting()
			source := f.offer(target)
			f.run()
			f.awaitCondition(v1alpha1.CredentialsDelivered, asExpected)

			edit(f, source, func(s *corev1.Secret) { s.Labels = labels })
			f.awaitCondition(v1alpha1.CredentialsDelivered, "SourceNotOffered")
			assert.False(t, f.exists(t, f.copyIn(target)))
			for _, rule := range get(f, &rbacv1.Role{ObjectMeta: f.named(managedName)}).Rules {
				assert.NotContains(t, rule.Resources, "secrets")
			}
		})
	}
}

func TestAUsersSecretOfTheCopysNameIsLeftAloneUntilItGoes(t *testing.T) {
	f := newFixture(t)
	taken, free := f.accepting(), f.accepting()
	f.offer(taken, free)
	theirs := f.copyIn(taken)
	f.create(theirs)
	op := f.run()
	assert.Contains(t, f.awaitCondition(v1alpha1.CredentialsDelivered, "NameTaken").Message, taken.Name)
	assert.True(t, f.exists(t, f.copyIn(free)))
	f.assertUntouched(op, theirs)

	f.delete(theirs)
	f.awaitCondition(v1alpha1.CredentialsDelivered, asExpected)
}

func TestEverythingGoesWithTheWorkloadButWhatItWasGiven(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	source := f.offer(target)
	f.create(f.account("own"))
	f.workload.Spec.Components[0].ServiceAccountName = "own"
	f.run()
	f.awaitCondition(v1alpha1.Synced, asExpected)

	f.delete(f.workload)
	f.awaitGone(f.workload)
	for _, dependent := range []client.Object{
		f.copyIn(target), f.account(managedName), f.deployment("web"),
		&rbacv1.Role{ObjectMeta: f.named(managedName)}, &rbacv1.RoleBinding{ObjectMeta: f.named(managedName)},
	} {
		assert.False(t, f.exists(t, dependent), "%T", dependent)
	}
	assert.True(t, f.exists(t, source))
	assert.True(t, f.exists(t, f.account("own")))
}

func TestAClaimOnAnObjectThatTheOperatorWouldNotMakeDeletesNothing(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	f.offer(target)
	f.run()
	claims, err := ownership.Claims(get(f, f.copyIn(target)))
	require.NoError(t, err)
	elsewhere, beside := f.copyIn(target), &corev1.Secret{ObjectMeta: f.named("precious")}
	elsewhere.Name = "app-precious"
	for _, secret := range []*corev1.Secret{elsewhere, beside} {
		require.NoError(t, ownership.Set(secret, claims[0]))
		f.create(secret)
	}

	f.delete(f.workload)
	f.awaitGone(f.workload)
	assert.True(t, f.exists(t, elsewhere))
	assert.True(t, f.exists(t, beside))
}

func TestTheCacheHoldsNoSecretsButSourcesAndCopies(t *testing.T) {
	f := newFixture(t)
	f.create(&corev1.Secret{ObjectMeta: f.named("private")})
	f.offer()
	var cached corev1.SecretList
	require.NoError(t, f.run().GetCache().List(t.Context(), &cached, client.InNamespace(f.home)))
	require.Len(t, cached.Items, 1)
	assert.Equal(t, "key", cached.Items[0].Name)
}
