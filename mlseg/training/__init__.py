"""Statistics, updates, trees and adaptation."""
