"""Uplift trees and forests: the effect of a treatment, from a randomised experiment."""
