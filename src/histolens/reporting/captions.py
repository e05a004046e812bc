"""What each figure shows, in the order that the report shows them."""

CAPTIONS = {
    "test_curves": "How well the classifier separates the test patches, and whether its "
    "probabilities mean what they say: they do where the right-hand curve follows the diagonal.",
    "training": "Training, and the point at which the model was kept, chosen on validation data.",
    "effects": "How far each concept moves the output. Blue holds the other concepts fixed, and "
    "decides the verdict. An interval that crosses zero is no evidence.",
    "tcav_and_br": "The paper's scores. TCAV is the share of patches in which more of the concept "
    "raises the output. Br is large where the concept is well encoded and patches agree.",
    "r2_by_layer": "How well each layer predicts each concept on tiles that it was not fitted to. "
    "Where the grey line is as high as the blue, the concept is visible without any training.",
    "galleries": "Check by eye that each row runs from little to much of its concept. If it does "
    "not, the direction does not carry over to this tissue.",
    "sensitivity_maps": "Where each concept acts, on one patch of each class. After the last "
    "stage the network only averages, so that map is even.",
    "outliers": "Patches that respond unlike the others: often hard cases, artefacts or a shift "
    "in staining.",
    "pearson": "A first look. A correlation may come from another concept.",
    "sensitivities": "Each test patch's change in output along each concept's direction.",
    "published_repetitions": "The paper's protocol. Its repetitions reuse the same tiles, so "
    "their agreement overstates the evidence.",
    "comparison": "Every method on the same splits. Only the split by case says how a method "
    "does on new patients.",
    "pca_scatter": "The images in the first principal components of their 12 moments.",
    "pca_variance": "The share of the moments' variance in each principal component.",
    "roc_curves": "As published, split by image: ROC curves.",
    "confusion_matrices": "As published, split by image: right and wrong answers.",
    "error_histogram": "As published, split by image: target minus output.",
    "cross_entropy": "As published, split by image: the loss during training.",
    "training_state": "As published, split by image: the gradient and the validation checks.",
    "curves": "If the explanations are right, hiding their top segments changes the prediction "
    "sooner than hiding segments at random.",
    "nuclear_concepts": "Whether nuclei with more of a concept count for more in the explanation.",
}
